from tests.batches.conftest import batch  # noqa: F401
