import pytest

from tests.learning import stock
from tests.web import site
from tests.web.conftest import _app, app  # noqa: F401


@pytest.fixture
def agency_id(settings):
    """An agency that shares its slaps for training."""
    stock.share(agency_id := site.new_agency())
    return agency_id


@pytest.fixture
def admin(app, agency_id):  # noqa: F811
    """A platform admin's client. Paths that do not start with a slash are the API's."""
    client = site.signed_in(app, agency_id, "platform_admin")
    plain_open = client.open
    client.open = lambda path, **more: plain_open(path if str(path)[0] in "/<" else f"/api/v1/{path}", **more)
    return client


@pytest.fixture
def batch(agency_id):
    """Four imported slaps to train on, one to validate on and two to test on."""
    people = [*stock.subjects("train", 4), *stock.subjects("validation", 1), *stock.subjects("test", 2)]
    return stock.imported(agency_id, stock.folder_of(people))
