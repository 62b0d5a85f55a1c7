"""Teach a trained embedder what it and another one answer together, at no cost in speed.

    python -m recipes.distil_reid MARKET --work FOLDER --start reid_resnet50 --beside reid_mobilenetv2 --steps 2000

Two networks make different mistakes, so the mean of their similarities ranks better than either. Both know the
training people by heart, so the lesson is on strangers who are made from them. The run keeps its state in FOLDER
and goes on from there when started again. It never reads the queries or the gallery.
"""

import argparse
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import keras
import numpy as np
from keras import ops
from scipy import linalg

import zoo
import zoo_weights
from zoo.data.photos import Photos
from zoo.graph import Tensor
from zoo.graph.folding import fold
from zoo.training.activations import choose_cut
from zoo.training.trainee import Trainee

from .cards import finish_run, kept, start_run
from .lessons import EmbedderLesson
from .runs import Batch, Run, add_bfloat16_argument, compute_in_bfloat16, train_steps
from .train_reid import SIZE, training_people

BATCH, TRAINED_SHARE = 32, 0.7
SPLICED, RECOLOURED, BLENDED, SHIFT = 0.6, 0.25, 0.15, 4


def strangers(photos: Photos, rng: np.random.Generator) -> np.ndarray:
    """A batch in which most people have another's legs, some have swapped colours, and some are blends of two."""
    images = photos.pixels(rng.integers(len(photos), size=BATCH)).astype("float32")
    for image, other in zip(images, np.roll(images, 1, axis=0), strict=True):
        if rng.random() < RECOLOURED:
            image[:] = image[..., rng.permutation(3)]
        if (draw := rng.random()) < SPLICED:
            waist = round(rng.uniform(0.4, 0.6) * len(image))
            image[waist:] = other[waist:]
        elif draw < SPLICED + BLENDED:
            image += rng.uniform(0, 0.5) * (other - image)
        y, x = rng.integers(2 * SHIFT + 1, size=2)
        padded = np.pad(image, [(SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)], "edge")
        image[:] = padded[y : y + image.shape[0], x : x + image.shape[1]]
    return mirrored_at_random(images, rng)


def mirrored_at_random(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random((len(images), 1, 1, 1)) < 0.5, images, images[:, :, ::-1])


class Pair:
    """The joined vectors of two embedders, as their principal components, turned to lie near those of the first."""

    def __init__(self, models: Sequence[keras.Model], batches: list[np.ndarray]) -> None:
        self._models, width = [fold(model) for model in models], models[0].output_shape[-1]
        joined = np.concatenate([self._joined(images) for images in batches]).astype("float64")
        components = np.linalg.eigh(joined.T @ joined)[1][:, -width:]
        self._projection = components @ linalg.orthogonal_procrustes(joined @ components, joined[:, :width])[0]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return keras.utils.normalize(self._joined(images) @ self._projection).astype("float32")

    def _joined(self, images: np.ndarray) -> np.ndarray:
        return np.concatenate([model.predict_on_batch(images) for model in self._models], axis=1)


class VectorLesson(EmbedderLesson):
    """The squared distance from the targets of each batch, which are unit vectors. The first layers stay frozen."""

    def __init__(self, model: keras.Model, sample: np.ndarray) -> None:
        self._trainee, self._sample = Trainee(model), sample
        graph = self._trainee.graph
        for layer in graph.rebuild(outputs=[choose_cut(model, TRAINED_SHARE)]).layers:
            layer.trainable = False
        self.network = self.trained = graph.rebuild()
        self.trained.get_layer("neck").trainable = False
        self.extras = [layer for layer in self.trained.layers if layer.trainable_weights]

    def loss(self, targets: Tensor, outputs: Tensor) -> Tensor:
        return ops.sum(ops.square(outputs - targets), axis=1)

    def finish(self) -> None:
        self._trainee.write_back({layer.name for layer in self.extras}, self._sample)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("market", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--start", required=True, help="the zoo name of the embedder that learns")
    parser.add_argument("--beside", required=True, help="the zoo name of the other one")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--rate", type=float, default=0.002)
    add_bfloat16_argument(parser)
    args = parser.parse_args(arguments)

    if not (card := zoo_weights.card(args.start)):
        parser.error(f"{args.start} has no included weights")
    given = " ".join(f"--{name} {getattr(args, name)}" for name in ("start", "beside", "steps", "rate"))
    commands = [
        card["recipe"],
        f"python -m recipes.publish {args.start} --work FOLDER --validation MARKET",
        f"python -m recipes.distil_reid MARKET --work FOLDER2 {given}{' --bfloat16' * args.bfloat16}",
    ]
    start_run(
        args.work,
        data=card["data"],
        training=f"{card['training']}, then distilled on {args.steps * BATCH:,} photos",
        recipe=" && ".join(commands),
        teacher=f"itself, joined with {args.beside}",
        licence=card["licence"],
    )
    train, aside = (part.photos for part in training_people(args.market))
    model = kept(args.work / "start.keras", lambda: zoo.load(args.start))
    if args.bfloat16:
        compute_in_bfloat16()
    rng = np.random.default_rng(0)
    teacher = Pair([model, zoo.load(args.beside)], [strangers(train, rng) for _ in range(min(args.steps, 64))])

    def batches(start: int) -> Iterator[Batch]:
        for step in itertools.count(start):
            rng = np.random.default_rng([1, step])
            images = strangers(train, rng)
            # The teacher may see the mirror image, so the student learns the mean of both.
            yield images, teacher(mirrored_at_random(images, rng))

    lesson = functools.partial(VectorLesson, sample=train.sample(128).pixels())
    run = Run(args.work, args.steps, args.rate, {1: SIZE[0]}, batches, (aside.pixels(), aside.labels), lesson)
    train_steps(model, run, 0, args.steps)
    finish_run(args.work, model)


if __name__ == "__main__":
    main()
