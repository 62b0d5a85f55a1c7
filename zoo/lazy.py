"""Keras takes seconds to import, so whatever needs it is imported on first use."""

import importlib
from collections.abc import Callable, Collection, Mapping
from typing import Any


def imported_on_use(package: str, functions: Mapping[str, str], modules: Collection[str] = ()) -> Callable[[str], Any]:
    """The `__getattr__` of a package, from the module that holds each function, and its own public modules."""

    def attribute(name: str) -> Any:
        if name in modules:
            return importlib.import_module(f".{name}", package)
        if name in functions:
            return getattr(importlib.import_module(functions[name], package), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return attribute
