"""The tables, a module for each area. Importing any one imports all, so that foreign keys resolve."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
