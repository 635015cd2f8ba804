"""The JSON API. Each module with a `blueprint` is served under /api/v1."""
