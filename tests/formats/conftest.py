from tests.models.conftest import folder  # noqa: F401
