"""`zoo.distill`."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from zoo.data.sources import Images, as_images
from zoo.errors import ZooError
from zoo.progress import progress

from .distillation import Distiller

_STATISTICS_PHOTOS = 128


def distill(
    student: keras.Model,
    teacher: keras.Model,
    data: Any,
    *,
    epochs: int = 5,
    batch_size: int = 16,
    rate: float = 0.02,
    seed: int = 0,
) -> list[float]:
    """Train `student`, in place, to compute what `teacher` does. Returns each epoch's mean loss.

    Args:
        data: a folder of photos, a set from `zoo.data.from_folder`, an array of images, or batches.
            Labels are not used.
        rate: the size of a step, relative to the size of each filter's weights.
    """
    if student.input_shape != teacher.input_shape or None in student.input_shape[1:]:
        raise ZooError(
            f"expected student and teacher to take one fixed input shape, "
            f"received {student.input_shape} and {teacher.input_shape}"
        )
    if epochs < 1 or batch_size < 1:
        raise ZooError(f"expected epochs and batch_size of at least 1, received {epochs} and {batch_size}")
    images = as_images(data, student.input_shape[1:])
    rng = np.random.default_rng(seed)
    batch_size = min(batch_size, len(images))
    steps = epochs * (len(images) // batch_size)
    run = Distiller(student, teacher, steps, rate, seed=seed)
    losses = list(progress(run.train(_batches(images, batch_size, rng)), "distilling", steps))
    run.write_back(images.pixels(rng.permutation(len(images))[:_STATISTICS_PHOTOS]))
    return np.reshape(losses, (epochs, -1)).mean(axis=1).tolist()


def _batches(images: Images, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        order = rng.permutation(len(images))
        for chosen in order[: len(order) // size * size].reshape(-1, size):
            pixels, mirrored = images.pixels(chosen), rng.random(size) < 0.5
            pixels[mirrored] = pixels[mirrored, :, ::-1]
            yield pixels
