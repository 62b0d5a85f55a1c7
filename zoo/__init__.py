"""Compact Keras 3 convolutional networks that are fast on phones and small boards."""

import importlib
from typing import TYPE_CHECKING, Any

import wrapt

from zoo.errors import ZooError
from zoo.models.registry import list_models

if TYPE_CHECKING:
    from zoo import data, layers, prune
    from zoo.conversion import to_flgc
    from zoo.costs import cost
    from zoo.exporting import export
    from zoo.models.loading import load
    from zoo.training.recovery import distill

__all__ = ["ZooError", "cost", "data", "distill", "export", "layers", "list_models", "load", "prune", "to_flgc"]

# Keras takes seconds to import, so whatever needs it is imported on first use.
_MODULES = ("data", "layers", "prune")
_FUNCTIONS = {
    "cost": "zoo.costs",
    "distill": "zoo.training.recovery",
    "export": "zoo.exporting",
    "load": "zoo.models.loading",
    "to_flgc": "zoo.conversion",
}

# Saved models open only if the layers are registered, whichever of zoo and Keras is imported first.
wrapt.register_post_import_hook(lambda _: importlib.import_module("zoo_layers"), "keras")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"zoo.{name}")
    if name in _FUNCTIONS:
        return getattr(importlib.import_module(_FUNCTIONS[name]), name)
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
