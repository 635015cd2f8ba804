import pytest

from tests.batches.filling import new_batch
from tests.web import site
from tests.web.conftest import _app, app  # noqa: F401


@pytest.fixture
def batch(settings):
    return new_batch()


@pytest.fixture
def examiner(app, batch):  # noqa: F811
    return site.signed_in(app, batch.agency_id, "examiner", "ada")


@pytest.fixture
def admin(app, batch):  # noqa: F811
    return site.signed_in(app, batch.agency_id, "agency_admin", "chief")
