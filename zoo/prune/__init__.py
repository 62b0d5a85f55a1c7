"""Pruning: narrower models by `channels` and `zeros`, and sparse kernels by `Magnitude`."""

from typing import Any

from .channel_pruning import channels
from .exact import zeros
from .magnitude import Magnitude, tfmot_sparsity

__all__ = ["Magnitude", "channels", "zeros"]


def __getattr__(name: str) -> Any:
    if name in ("ConstantSparsity", "PolynomialDecay"):
        return getattr(tfmot_sparsity(), name)
    raise AttributeError(f"module 'zoo.prune' has no attribute {name!r}")
