"""Compact Keras 3 convolutional networks that are fast on phones and small boards."""

import importlib
from typing import TYPE_CHECKING

import wrapt

from zoo.errors import SkippedPhoto, ZooError
from zoo.lazy import imported_on_use
from zoo.models.registry import list_models

if TYPE_CHECKING:
    from zoo import data, layers, prune, reid, split
    from zoo.conversion import to_flgc
    from zoo.costs import cost
    from zoo.exporting import export
    from zoo.models.loading import load
    from zoo.training.recovery import distill
    from zoo.workers import MultiWorkerStrategy

__all__ = [
    "MultiWorkerStrategy",
    "SkippedPhoto",
    "ZooError",
    "cost",
    "data",
    "distill",
    "export",
    "layers",
    "list_models",
    "load",
    "prune",
    "reid",
    "split",
    "to_flgc",
]

_FUNCTIONS = {
    "MultiWorkerStrategy": ".workers",
    "cost": ".costs",
    "distill": ".training.recovery",
    "export": ".exporting",
    "load": ".models.loading",
    "to_flgc": ".conversion",
}
__getattr__ = imported_on_use(__name__, _FUNCTIONS, ("data", "layers", "prune", "reid", "split"))

# Saved models open only if the layers are registered, whichever of zoo and Keras is imported first.
wrapt.register_post_import_hook(lambda _: importlib.import_module("zoo_layers"), "keras")


def __dir__() -> list[str]:
    return __all__
