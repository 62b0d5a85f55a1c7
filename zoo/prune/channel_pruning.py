"""`zoo.prune.channels`."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from zoo.data.sources import as_images
from zoo.errors import ZooError
from zoo.graph import Graph

from . import importance
from .cutting import cut
from .refitting import measure, refit
from .ties import Ties

_MULTIPLE = 8
_MOST_PHOTOS = 256


def channels(
    model: keras.Model, ratio: float, data: Any = None, *, rank: str | None = None, spare: Sequence[str] = ()
) -> keras.Model:
    """A really narrower copy of `model`, with about `ratio` of the channels of each layer cut.

    Args:
        data: photos, as for `zoo.distill`. With them, the layers after each cut are refitted.
        rank: "norm", "bn" or "lasso", which needs `data`. By default "lasso" if there is data, else "norm".
        spare: the names of layers whose outputs, and all channels tied to them, stay whole.
    """
    rank = rank or ("norm" if data is None else "lasso")
    if not 0 <= ratio < 1:
        raise ZooError(f"expected a ratio from 0 up to but not including 1, received {ratio}")
    if rank not in ("norm", "bn", "lasso") or (rank == "lasso" and data is None):
        raise ZooError(f'expected rank "norm", "bn", or "lasso" with data, received {rank!r}')
    ties = Ties(Graph(model))
    for name in spare:
        if name not in ties.graph.nodes:
            raise ZooError(f"expected spare to name layers of {model.name}, received {name!r}")
        ties.free[ties.units[ties.graph.nodes[name]]] = False
    if ties.unfollowed:
        names = ", ".join(f"{node.name} ({type(node.op).__name__})" for node in ties.unfollowed)
        warnings.warn(f"pruning cannot follow these layers, so their channels stay whole: {names}", stacklevel=2)
    moments = {}
    if data is not None:
        moments = measure(ties, as_images(data, model.input_shape[1:], _MOST_PHOTOS).sample(_MOST_PHOTOS))
    if rank == "lasso":
        scores = importance.by_lasso(ties, moments)
    else:
        scores = importance.by_norm(ties) if rank == "norm" else importance.by_bn_scale(ties)

    keep = ~ties.free
    for cells in ties.families():
        for cell, count in zip(cells, _counts_to_keep([len(cell) for cell in cells], ratio), strict=True):
            keep[cell[np.argsort(-scores[cell], kind="stable")[:count]]] = True
    refitted = {n: refit(ties.mixers[n], seen, keep[ties.units[n.inputs[0]]]) for n, seen in moments.items()}
    return cut(ties, keep, ties.mixers | refitted)


def _counts_to_keep(sizes: list[int], ratio: float) -> np.ndarray:
    """Cut the cells of a family in proportion, to a width that the CPU kernels like. Equal cells stay equal."""
    width = sum(sizes)
    multiple = math.lcm(_MULTIPLE, len(sizes)) if len(set(sizes)) == 1 else _MULTIPLE
    wanted = min(width, max(1, round(width * (1 - ratio) / multiple)) * multiple) if ratio else width
    shares = np.array(sizes) * wanted / width
    counts = shares.astype(int)
    counts[np.argsort(counts - shares, kind="stable")[: wanted - counts.sum()]] += 1
    return counts
