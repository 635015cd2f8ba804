import pytest

from tests.batches.filling import new_batch


@pytest.fixture
def batch(settings):
    return new_batch()
