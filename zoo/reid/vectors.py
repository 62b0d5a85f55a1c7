"""Turning photos into unit vectors with a model of any kind."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from zoo.data.reading import read_each
from zoo.errors import ZooError
from zoo.runtime import Runner, photo_size

from .metrics import Retrieval, evaluate
from .people import People

_BATCH = 16


def fingerprint(runner: Runner) -> np.ndarray:
    """The model's vectors for two made-up images, which are the same in every file of that model.

    Galleries store it, so the images must never change.
    """
    y, x, channel = np.indices((*photo_size(runner), 3))
    images = [127.5 + 127.5 * np.sin(y / (k + channel) + channel) * np.cos(x / (2 * k - channel)) for k in (4, 15)]
    vectors = runner(np.array(images, "float32"))
    if runner.labels or vectors.ndim != 2 or not np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=0.05):
        raise ZooError("expected an embedder, which returns unit vectors: `zoo reid train` makes one")
    return vectors


def embed(runner: Runner, paths: Sequence[Path] | np.ndarray) -> np.ndarray:
    """A unit vector for each of at least one photo."""
    photos = read_each(list(paths), photo_size(runner), skip=False)
    return np.array([vector for _, vector in embed_each(runner, photos)])


def embed_each(runner: Runner, photos: Iterator[tuple[int, np.ndarray]]) -> Iterator[tuple[int, np.ndarray]]:
    """From numbered pixels to numbered unit vectors."""
    while batch := dict(itertools.islice(photos, _BATCH)):
        vectors = runner(np.array(list(batch.values())))
        yield from zip(batch, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True)


def score_people(runner: Runner, queries: People, gallery: People | None) -> Retrieval:
    fingerprint(runner)
    vectors = embed(runner, queries.paths)
    others = (embed(runner, gallery.paths), gallery.identities) if gallery else (None, None)
    cameras = {"query_cameras": queries.cameras, "gallery_cameras": (gallery or queries).cameras}
    return evaluate(vectors, queries.identities, *others, **cameras)
