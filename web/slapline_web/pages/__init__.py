"""The pages. Each module with a `blueprint` is served."""
