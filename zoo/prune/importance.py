"""How much each unit matters. Scores are compared only within a family."""

import numpy as np

from zoo.graph import Node
from zoo.graph.channels import NORMALISATIONS
from zoo.graph.folding import foldable, scale_and_offset

from .refitting import Moments
from .ties import Ties

_LASSO_PENALTIES = np.geomspace(1, 1e-5, 30)
_LASSO_ITERATIONS = 30


def by_norm(ties: Ties) -> np.ndarray:
    """The size of the filters that write a unit, after normalisation, times that of the weights that read it."""
    written, read, norms = np.zeros(len(ties.free)), np.zeros(len(ties.free)), foldable(ties.graph)
    for node, mixer in ties.mixers.items():
        squares = np.sum((mixer.taps * (scale_and_offset(norms[node].op)[0] if node in norms else 1)) ** 2, axis=0)
        np.add.at(written, ties.units[node], _relative(squares.sum(axis=0)))
        np.add.at(read, ties.units[node.inputs[0]], _relative(squares.sum(axis=1)))
    return written * read


def by_bn_scale(ties: Ties) -> np.ndarray:
    """The normalisation scales on a unit. The weights' norm decides where there are none, or they are equal."""
    scores = np.zeros(len(ties.free))
    for node, units in ties.units.items():
        if type(node.op) in NORMALISATIONS and node.op.scale and node.op.gamma.shape == units.shape:
            np.add.at(scores, units, _relative(np.abs(node.op.gamma.numpy())))
    return scores + 1e-9 * by_norm(ties)


def by_lasso(ties: Ties, moments: dict[Node, Moments]) -> np.ndarray:
    """How early a unit enters the LASSO path that rebuilds its readers' outputs (He, Zhang and Sun, 2017)."""
    grams = {}
    for node, seen in moments.items():
        rows = seen.repeats(ties.mixers[node]).transpose(1, 0, 2).reshape(len(seen.mean), -1)
        gram = seen.covariance * (rows @ rows.T)
        grams[node] = gram / (gram.sum() + 1e-30)
    scores = np.zeros(len(ties.free))
    for cells in ties.families():
        family = np.sort(np.concatenate(cells))
        total = np.zeros((len(family), len(family)))
        for node, gram in grams.items():
            units = ties.units[node.inputs[0]][: len(gram)]
            inside = np.flatnonzero(np.isin(units, family))
            places = np.searchsorted(family, units[inside])
            np.add.at(total, np.ix_(places, places), gram[np.ix_(inside, inside)])
        scores[family] = _lasso_path(total)
    return scores


def _lasso_path(gram: np.ndarray) -> np.ndarray:
    """Minimise (b − 1)ᵀ·gram·(b − 1) / 2 + λ·Σ size·b for falling λ, by FISTA. Returns each b's sum along the path."""
    size = np.sqrt(np.maximum(gram.diagonal(), 0))
    scale = np.divide(1, size, out=np.zeros_like(size), where=size > 1e-6 * size.max())
    correlation = (gram * scale * scale[:, None]).astype("float32")
    target = correlation @ size.astype("float32")
    step = 1 / max(1, np.abs(correlation).sum(axis=1).max())
    weights, total = np.zeros_like(target), np.zeros_like(size)
    for penalty in (_LASSO_PENALTIES * target.max()).tolist():
        ahead = weights
        for iteration in range(_LASSO_ITERATIONS):
            moved = np.maximum(ahead - step * (correlation @ ahead - target + penalty), 0)
            weights, ahead = moved, moved + iteration / (iteration + 3) * (moved - weights)
        total += weights
    return total


def _relative(values: np.ndarray) -> np.ndarray:
    return values / (values.mean() + 1e-30)
