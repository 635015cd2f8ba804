import pytest

from tests.core.filling import new_batch


@pytest.fixture
def batch(settings):
    return new_batch()
