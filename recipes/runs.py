"""The training loop of the recipes that take few steps: SOAP, growing images, checkpoints and a curve."""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

from zoo.graph import Graph
from zoo.training.checkpoints import restore_checkpoint, save_checkpoint
from zoo.training.geometry import geometry_of
from zoo.training.soap import Soap

from .cards import add_point
from .lessons import Lesson

Batch = tuple[np.ndarray, np.ndarray]

SAVE_EVERY, SCORE_EVERY = 250, 1000


@dataclass(frozen=True)
class Run:
    work: Path
    steps: int
    rate: float
    sides: dict[float, int]
    """The height of the images up to each share of the steps. Half of it costs a quarter."""
    batches: Callable[[int], Iterator[Batch]]
    """The images and the lesson's targets for each step, from the given one on."""
    aside: Batch
    """Images that are not trained on, and their classes, to draw the curve."""
    lesson: Callable[[keras.Model], Lesson] = Lesson

    def side(self, step: int) -> int:
        return next(side for share, side in self.sides.items() if step < share * self.steps)

    def scaled(self, images: np.ndarray, step: int) -> np.ndarray:
        images, side = images.astype("float32"), self.side(step)
        if images.shape[1] == side:
            return images
        size = side, side * images.shape[2] // images.shape[1]
        return keras.ops.convert_to_numpy(keras.ops.image.resize(images, size, antialias=True))


def add_bfloat16_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--bfloat16", action="store_true", help="faster on a processor with AVX-512 BF16")


def compute_in_bfloat16() -> None:
    """Have TensorFlow round the inputs of matrix products and convolutions. The weights stay float32."""
    import tensorflow as tf

    # At stride 2, oneDNN takes twenty times as long over this gradient in bfloat16.
    os.environ["TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_ALLOWLIST_REMOVE"] = "DepthwiseConv2dNativeBackpropInput"
    tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": True})


def train_steps(model: keras.Model, run: Run, start: int, end: int) -> None:
    """Take the steps from `start` to `end`, or those that the checkpoint leaves."""
    lesson = run.lesson(model)
    optimizer = Soap(run.rate, geometry_of(Graph(lesson.trained)) | geometry_of(Graph(model)))
    optimizer.build(lesson.trained.trainable_variables)
    lesson.trained.compile(optimizer, lesson.loss)
    state = [*model.weights, *(weight for layer in lesson.extras for weight in layer.weights), *optimizer.variables]
    checkpoint = run.work / f"until_{end}.npz"
    first = restore_checkpoint(checkpoint, state)["step"] if checkpoint.exists() else start
    began, losses = time.monotonic(), []
    for step, (images, targets) in zip(range(first, end), run.batches(first), strict=False):
        optimizer.prepare_step(step - start, run.steps - start, run.rate)
        losses.append(float(lesson.trained.train_on_batch(run.scaled(images, step), targets)))
        if not np.isfinite(losses[-1]):
            raise SystemExit(f"the run diverged at step {step}: try a lower --rate")
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == end:
            save_checkpoint(checkpoint, state, {"step": step + 1})
            point = {"step": step + 1, "loss": round(float(np.mean(losses)), 3)}
            if (step + 1) % SCORE_EVERY == 0 or step + 1 == end:
                parts = np.array_split(run.scaled(run.aside[0], step), -(-len(run.aside[0]) // len(images)))
                outputs = np.concatenate([lesson.network.predict_on_batch(part) for part in parts])
                point |= lesson.score(outputs, run.aside[1])
            add_point(run.work, **point, seconds=round(time.monotonic() - began))
            began, losses = time.monotonic(), []
    if end == run.steps:
        lesson.finish()
