"""How an area declares its routes for the walk (test_routes.py) and for the axe check (test_accessibility.py).

Each `tests/AREA/routes.py` has `ROUTES`, a `Route` for every "METHOD /rule" of the area, and may have
`furnish(world)`, which stores whatever those routes need and gives the values for their rules' placeholders.
"""

import importlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from slapline_web.openapi import path_of

ANYONE = None
MARK = "Alphaton"
"""Put it in every name of the furnished agency: nothing that another agency gets may hold it."""


@dataclass(frozen=True)
class Route:
    role: str | None
    """The least role that gets in."""
    query: str = ""
    """Such as "batch={batch_id}"."""
    request: dict = field(default_factory=dict)
    """The test client's `json`, `data` or `headers` for a sound request. A value "{name}" is replaced."""
    platform_wide: bool = False
    """Whether a platform admin of another agency gets in too."""

    def names_something(self, rule):
        """Whether it refers to a stored thing, which another agency must then not find."""
        return bool(re.search(r"<|\{\w+\}", rule + self.query + repr(self.request)))

    def path(self, rule, values):
        return f"{path_of(rule)}?{self.query}".rstrip("?").format(**values)

    def arguments(self, values):
        def filled(value):
            if isinstance(value, dict):
                return {key: filled(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return [filled(inner) for inner in value]
            if callable(value):
                return value()
            return values[value[1:-1]] if isinstance(value, str) and re.fullmatch(r"\{\w+\}", value) else value

        return filled(self.request)


def areas():
    found = sorted(Path(__file__).parents[1].glob("*/routes.py"))
    return [importlib.import_module(f"tests.{path.parent.name}.routes") for path in found]
