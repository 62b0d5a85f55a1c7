"""`zoo.distill`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from zoo.data.sources import Images, as_images
from zoo.errors import ZooError
from zoo.progress import progress
from zoo_layers.replicas import replica_count

from .distillation import Distiller

_STATISTICS_PHOTOS, _FITTING_PHOTOS = 64, 32
_SAVE_EVERY = 100
_REPLAY_BYTES = 1_000_000_000
_SMALLEST_CROP = 0.75
# A student that sees only crops is off on whole photos, whose objects are smaller and whose borders differ.
_CROPPED_SHARE = 0.6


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
        student: it may take smaller images than `teacher`.
        data: a folder of photos, a set from `zoo.data.from_folder`, an array of the teacher's inputs,
            or batches. Labels are not used.
        rate: the size of a step, relative to the size of each filter's weights.
    """
    shapes = student.input_shape, teacher.input_shape
    if None in (*shapes[0][1:], *shapes[1][1:]) or shapes[0][3:] != shapes[1][3:]:
        raise ZooError(f"expected student and teacher to take inputs of fixed sizes and one depth, received {shapes}")
    if epochs < 1 or batch_size < 1:
        raise ZooError(f"expected epochs and batch_size of at least 1, received {epochs} and {batch_size}")
    images = as_images(data, teacher.input_shape[1:])
    if (count := min(batch_size, len(images))) % replica_count():
        raise ZooError(f"{replica_count()} devices cannot share a batch of {count} equally")
    steps = epochs * max(1, len(images) // batch_size)
    losses = recover(student, teacher, images, steps, batch_size, rate, seed=seed)
    return np.reshape(losses, (epochs, -1)).mean(axis=1).tolist()


def recover(
    student: keras.Model,
    teacher: keras.Model,
    images: Images,
    steps: int,
    batch_size: int,
    rate: float,
    *,
    reuse: int = 1,
    seed: int = 0,
    checkpoint: Path | None = None,
) -> list[float]:
    """Distil for a number of steps, or those that `checkpoint` leaves. Returns each step's loss."""
    rng = np.random.default_rng(seed)
    sample = images.pixels(rng.permutation(len(images))[:_STATISTICS_PHOTOS])
    run = Distiller(student, teacher, sample[:_FITTING_PHOTOS], steps, rate, reuse, seed, _REPLAY_BYTES)
    if checkpoint and checkpoint.exists():
        run.restore(checkpoint)
        rng = np.random.default_rng([seed, run.step])
    cropped, losses = round((_CROPPED_SHARE * steps - run.step) / reuse), []
    batches = _batches(images, min(batch_size, len(images)), rng, cropped)
    for loss in progress(run.train(batches), "distilling", steps - run.step):
        losses.append(loss)
        if checkpoint and run.step % _SAVE_EVERY == 0:
            run.save(checkpoint)
    run.write_back(_resized(sample, student.input_shape[1:3]))
    return losses


def _batches(images: Images, size: int, rng: np.random.Generator, cropped: int) -> Iterator[np.ndarray]:
    """Endless batches, mirrored at random. The first `cropped` are also cropped at random."""
    while True:
        order = rng.permutation(len(images))
        for chosen in order[: len(order) // size * size].reshape(-1, size):
            pixels, mirrored = images.pixels(chosen), rng.random(size) < 0.5
            pixels[mirrored] = pixels[mirrored, :, ::-1]
            if (cropped := cropped - 1) < 0:
                yield pixels.astype("float32")
                continue
            full = np.array(pixels.shape[1:3])
            height, width = extent = np.ceil(full * rng.uniform(_SMALLEST_CROP, 1, 2)).astype(int)
            pairs = zip(pixels, rng.integers(full - extent + 1, size=(size, 2)), strict=True)
            crops = np.stack([image[y : y + height, x : x + width] for image, (y, x) in pairs])
            yield _resized(crops, pixels.shape[1:3])


def _resized(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return keras.ops.convert_to_numpy(keras.ops.image.resize(pixels, size, antialias=size[0] < pixels.shape[1]))
