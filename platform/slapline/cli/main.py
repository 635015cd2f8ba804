"""The command's root. Every sibling module with an `app` adds its commands.

Those modules import the engine and the services inside their commands, which keeps `--help` quick.
"""

import importlib
import pkgutil

import typer

from slapline import cli

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def slapline() -> None:
    """Find, label and crop the fingers in slap fingerprint images."""


for found in pkgutil.iter_modules(cli.__path__):
    module = importlib.import_module(f"slapline.cli.{found.name}")
    if module.__name__ != __name__ and hasattr(module, "app"):
        app.add_typer(module.app)
