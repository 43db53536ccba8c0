"""Public names that load on first use, so that commands and sandboxed processes start quickly."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def exports(package: str, names_by_module: Mapping[str, str]) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`. Names are separated by spaces; modules are names too."""
    homes = {name: module for module, names in names_by_module.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = ".".join(filter(None, (package, homes[name])))
        if homes[name] and hasattr(module := importlib.import_module(home), name):
            return getattr(module, name)
        return importlib.import_module(f"{home}.{name}")

    return find, sorted(homes)
