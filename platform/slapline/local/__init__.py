"""The whole platform on one machine: install its servers, start every process and keep them running."""


class StartError(Exception):
    """Something that the platform needs did not start. The message says what, for the operator."""
