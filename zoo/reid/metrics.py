"""The standard scores of an embedder, from its unit vectors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from zoo.errors import ZooError

from .people import NO_CAMERA, NOBODY

_SCORES_AT_ONCE = 1 << 22
STRANGERS_ACCEPTED = 0.05
_FEWEST_PEOPLE, _FEWEST_TRIALS, _MOST_TRIALS = 5, 19, 1000


@dataclass(frozen=True)
class Retrieval:
    rank1: float
    rank5: float
    rank10: float
    mean_average_precision: float
    queries: int
    """How many were scored."""
    unmatched: int
    """How many have no match in the gallery, and were left out."""
    cross_camera: bool
    """Whether matches from the query's own camera were left out."""


def evaluate(
    queries: ArrayLike,
    query_identities: ArrayLike,
    gallery: ArrayLike | None = None,
    gallery_identities: ArrayLike | None = None,
    *,
    query_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
) -> Retrieval:
    """Rank-k and mAP by the Market-1501 protocol: a query's own identity does not count from its own camera.

    Without a gallery, each query is sought among the others. If no query has a match from another
    camera, the cameras are ignored. A wrong photo that ties with a right one ranks before it.
    """
    vectors, names, cameras = _photos(queries, query_identities, query_cameras)
    own = gallery is None
    others, their_names, their_cameras = (
        (vectors, names, cameras) if gallery is None else _photos(gallery, gallery_identities, gallery_cameras)
    )
    order = np.argsort(their_names, kind="stable")
    starts, ends = (np.searchsorted(their_names[order], names, side) for side in ("left", "right"))

    def matches(query: int, cross_camera: bool) -> tuple[np.ndarray, np.ndarray]:
        """The photos of the query's identity, and those of them that count."""
        same = order[starts[query] : ends[query]]
        barred = (their_cameras[same] == cameras[query]) & (cross_camera and cameras[query] != NO_CAMERA)
        return same, same[~barred & ~(own & (same == query))]

    known = np.flatnonzero(cameras != NO_CAMERA).tolist()
    cross_camera = any(len(matches(query, True)[1]) for query in known)
    firsts, precisions = [], []
    for query, scores in enumerate(score_rows(vectors, others)):
        same, counted = matches(query, cross_camera)
        if len(counted):
            right = np.sort(scores[counted])[::-1]
            scores[same] = -np.inf
            wrong = np.sort(scores[scores >= right[-1]])
            hits = np.arange(1, len(right) + 1)
            ranks = hits + len(wrong) - np.searchsorted(wrong, right)
            firsts.append(ranks[0])
            precisions.append(np.mean(hits / ranks))
    if not firsts:
        raise ZooError("no query has a match in the gallery: a person needs at least two photos")
    rank1, rank5, rank10 = (float(np.mean(np.array(firsts) <= rank)) for rank in (1, 5, 10))
    unmatched = len(vectors) - len(firsts)
    return Retrieval(rank1, rank5, rank10, float(np.mean(precisions)), len(firsts), unmatched, cross_camera)


def verify_pairs(first: ArrayLike, second: ArrayLike, same: ArrayLike, folds: int = 10) -> tuple[float, float]:
    """LFW's protocol: the mean accuracy of `folds` runs of consecutive pairs, and its standard error.

    Each fold is judged by the threshold that is best on all the others.
    """
    (vectors, same, _), (others, *_) = _photos(first, same, None), _photos(second, same, None)
    scores, same = np.sum(vectors * others, axis=1), same.astype(bool)
    if not 2 <= folds <= len(scores):
        raise ZooError(f"expected at least 2 folds and a pair for each, received {folds} and {len(scores)} pairs")
    accuracies = []
    for fold in np.array_split(np.arange(len(scores)), folds):
        values, place = np.unique(np.delete(scores, fold), return_inverse=True)
        gains = np.cumsum(np.bincount(place, np.where(np.delete(same, fold), -1, 1)))
        thresholds = [-np.inf, *(values[:-1] + values[1:]) / 2, np.inf]
        accuracies.append(np.mean((scores[fold] > thresholds[np.argmax([0, *gains])]) == same[fold]))
    return float(np.mean(accuracies)), float(np.std(accuracies, ddof=1) / np.sqrt(folds))


def stranger_threshold(vectors: np.ndarray, identities: np.ndarray) -> float | None:
    """The score that a stranger's best match passes with the chance `STRANGERS_ACCEPTED`, if there are enough people.

    Each trial seeks a named photo among those of the other named people.
    """
    named = identities != NOBODY
    names, numbers = np.unique(identities, return_inverse=True)
    trials = np.random.default_rng(0).permutation(np.flatnonzero(named))[:_MOST_TRIALS]
    if len(trials) < _FEWEST_TRIALS or np.sum(names != NOBODY) < _FEWEST_PEOPLE:
        return None
    rows = zip(trials, score_rows(vectors[trials], vectors), strict=True)
    best = np.sort([scores[named & (numbers != numbers[trial])].max() for trial, scores in rows])
    return float(best[int(np.ceil((len(best) + 1) * (1 - STRANGERS_ACCEPTED))) - 1])


def score_rows(queries: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    """Each query's scores for the whole gallery. Only a few rows exist at a time."""
    # Under some dozens of rows, the product waits for memory.
    step = max(64, _SCORES_AT_ONCE // max(1, len(gallery)))
    for start in range(0, len(queries), step):
        yield from queries[start : start + step] @ gallery.T


def _photos(vectors: ArrayLike, names: ArrayLike | None, cameras: ArrayLike | None) -> tuple[np.ndarray, ...]:
    vectors, names = np.asarray(vectors, "float32"), np.asarray(names)
    cameras = np.full(names.shape, NO_CAMERA) if cameras is None else np.asarray(cameras)
    if vectors.ndim != 2 or not vectors.shape[:1] == names.shape == cameras.shape:
        raise ZooError(f"expected one vector for each label, received shapes {vectors.shape} and {names.shape}")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ZooError("expected vectors that are finite and not zero")
    return vectors / lengths, names, cameras
