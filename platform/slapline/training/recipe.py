"""Recipes: the settings of a training run, as TOML.

A recipe names its `kind` and what it changes. The rest comes from recipes/<kind>.toml.
"""

import difflib
import math
import tomllib
from pathlib import Path
from typing import Any

from slapline.models.rcnn.settings import Settings
from slapline.results import InputError

Recipe = dict[str, Any]

KINDS = ("crfseg-lite", "crfseg", "cfseg")
_FOLDER = Path(__file__).with_name("recipes")
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def recipe_text(name: str) -> str:
    """A built-in recipe, with its comments."""
    if name not in names():
        raise InputError("bad_recipe", f"There is no recipe {name}. The built-in ones are {', '.join(names())}.")
    return (_FOLDER / f"{name}.toml").read_text("utf-8")


def load_recipe(source: str | Path) -> Recipe:
    """A built-in recipe by its name, or a recipe file."""
    if source in names() or not Path(source).is_file():
        return parse_recipe(recipe_text(str(source)))
    try:
        return parse_recipe(Path(source).read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError("bad_recipe", f"{source} cannot be read as UTF-8 text: {error}.") from error


def parse_recipe(text: str) -> Recipe:
    try:
        changes = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError("bad_recipe", f"The recipe is not TOML: {error}.") from error
    kind = changes.get("kind")
    if kind not in KINDS:
        raise InputError("bad_recipe", f"A recipe must set `kind` to one of {', '.join(KINDS)}.")
    defaults = tomllib.loads(recipe_text(kind))
    for key, value in changes.items():
        if key not in defaults:
            hint = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(key, defaults, 1))
            raise InputError("bad_recipe", f"A {kind} recipe has no setting {key}.{hint}")
        if not _is_like(value, defaults[key]):
            raise InputError("bad_recipe", f"In the recipe, {key} must be {_described(defaults[key])}, not {value!r}.")
    recipe = defaults | changes
    if kind == "crfseg-lite":
        _check_lite(recipe)
    else:
        Settings.of(recipe)
    return recipe


def _check_lite(recipe: Recipe) -> None:
    for key, value in recipe.items():
        if type(value) in (int, float):
            low, high = (0, 1) if key.endswith(("share", "rate", "decay")) else (0.01, 100_000)
            if not low <= value <= high:
                raise InputError("bad_recipe", f"In the recipe, {key} must lie between {low} and {high}.")


def _is_like(value: object, default: object) -> bool:
    if isinstance(default, list):
        return isinstance(value, list) and all(_is_like(item, default[0] if default else 0) for item in value)
    if isinstance(default, float):
        return type(value) is int or (isinstance(value, float) and math.isfinite(value))
    return type(value) is type(default)


def _described(default: object) -> str:
    return _TYPE_NAMES.get(type(default), f"a list like {default}")
