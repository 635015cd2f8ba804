import pytest

from slapline_web.app import create_app
from tests.conftest import configured
from tests.web import site
from tests.web.world import World


@pytest.fixture(scope="module")
def world(servers):
    with servers.clean_store():
        yield World(servers)


@pytest.fixture(scope="session")
def _app(servers):
    with configured(**servers.urls("migrated"), secret_key="one for all tests"):
        return create_app()


@pytest.fixture
def app(_app, settings):
    """On this test's own empty store."""
    return _app


@pytest.fixture
def agency_id(settings):
    return site.new_agency()


@pytest.fixture
def api(app, agency_id):
    """A client with an uploader's token."""
    return site.bearer(app, site.new_token(agency_id))
