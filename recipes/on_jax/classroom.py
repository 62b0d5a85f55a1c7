"""A teacher, its photos, and the batches that it answers for its students."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import keras
import numpy as np
from PIL import Image, ImageOps

from zoo.data.images import read_image
from zoo.graph import Graph

from ..cards import kept
from .networks import Array, Part, Weights
from .students import Student
from .views import views


def on_host(path: Path, make: Callable[[], keras.Model]) -> keras.Model:
    """`kept`, on the CPU. Keras builds a model in hundreds of small operations, and an accelerator compiles each."""
    with jax.default_device(jax.devices("cpu")[0]):
        return kept(path, make)


def read_squares(paths: Sequence[Path], side: int) -> np.ndarray:
    """The middle of each photo."""
    photos = np.empty((len(paths), side, side, 3), "uint8")

    def read(index: int) -> None:
        photos[index] = ImageOps.fit(Image.fromarray(read_image(paths[index])), (side, side))

    with ThreadPoolExecutor() as threads:
        list(threads.map(read, range(len(paths))))
    return photos


class Classroom:
    """`aside` are the photos to score on: a whole number of batches."""

    def __init__(
        self, teacher: Graph, students: Sequence[Student], photos: np.ndarray, aside: np.ndarray, batch: int
    ) -> None:
        wanted = sorted({name for student in students for name in student.part.given + student.part.wanted})
        self._teacher = Part.of(teacher, [teacher.inputs[0].name], wanted)
        self._weights, self._photos = jax.device_put([self._teacher.weights(), photos])
        self._batch = batch
        self._aside = [self._answer(part.astype("float32")) for part in np.split(aside, len(aside) // batch)]

    def lessons(self, seed: int, mixed: float) -> Iterator[dict[str, Array]]:
        """The teacher's tensors for batch after batch of views."""
        rng, count = np.random.default_rng(seed), len(self._photos)
        while True:
            for rows in rng.permutation(count)[: count - count % self._batch].reshape(-1, self._batch):
                yield self._answer(views(_rows(self._photos, rows), int(rng.integers(2**31)), mixed))

    def score(self, student: Student) -> dict[str, float]:
        figures = np.mean([student.score(taught) for taught in self._aside], axis=0)
        return {name: round(float(x), 4) for name, x in zip(("agreement", "divergence", "error"), figures, strict=True)}

    def _answer(self, photos: Array) -> dict[str, Array]:
        return _answer(self._teacher, self._weights, photos)


@jax.jit
def _rows(photos: Array, rows: Array) -> Array:
    return photos[rows]


@functools.partial(jax.jit, static_argnums=0)
def _answer(teacher: Part, weights: Weights, photos: Array) -> dict[str, Array]:
    return teacher.run(weights, {teacher.given[0]: photos}, "float16")[0]
