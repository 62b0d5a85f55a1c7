"""Training a model from random weights in few steps, which `train_cifar10` and `train_imagenet` share."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

import zoo
from zoo.files import replacing
from zoo.graph import Graph
from zoo.graph.lowering import Lowering
from zoo.layers import FLGC, set_learning
from zoo.training.checkpoints import restore_checkpoint, save_checkpoint
from zoo.training.fading import fit_groups
from zoo.training.geometry import geometry_of
from zoo.training.grouping import choose_groups
from zoo.training.soap import Soap

from .cards import add_point, finish_run
from .lessons import Lesson, any_size

Batch = tuple[np.ndarray, np.ndarray]

SEARCH_SHARE, BRANCH_SCALE = 0.1, 0.3
SAVE_EVERY, SCORE_EVERY = 250, 1000


@dataclass(frozen=True)
class Run:
    work: Path
    steps: int
    rate: float
    sides: dict[float, int]
    """The side of the images up to each share of the steps. Half the side costs a quarter."""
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
        return keras.ops.convert_to_numpy(keras.ops.image.resize(images, (side, side), antialias=True))


def compute_in_bfloat16() -> None:
    """Have TensorFlow round the inputs of matrix products and convolutions. The weights stay float32."""
    import tensorflow as tf

    # At stride 2, oneDNN takes twenty times as long over this gradient in bfloat16.
    os.environ["TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_ALLOWLIST_REMOVE"] = "DepthwiseConv2dNativeBackpropInput"
    tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": True})


def train_from_scratch(name: str, run: Run) -> None:
    """Learn the groups over the first steps, settle them, and train on. It resumes, and ends by saving the model."""
    keras.utils.set_random_seed(0)
    model, settled = zoo.load(name, weights=None), run.work / "settled.keras"
    for node in Graph(model).nodes.values():
        if type(node.op) is keras.layers.Add:
            node.inputs[1].op.gamma.assign(node.inputs[1].op.gamma * BRANCH_SCALE)
    searched = round(SEARCH_SHARE * run.steps) if any(isinstance(layer, FLGC) for layer in model.layers) else 0
    if searched and not settled.exists():
        _train(model, run, 0, searched)
        sample = np.concatenate([images for images, _ in itertools.islice(run.batches(searched), 4)])
        add_point(run.work, step=searched, kept=round(_settle_groups(model, run.scaled(sample, searched)), 3))
        with replacing(settled) as draft:
            model.save(draft)
    model = keras.saving.load_model(settled) if searched else model
    lowering = Lowering(model)
    # Real groups train faster than masks, unless their channels have to be gathered.
    if any(layer.name.endswith("_gather") for layer in lowering.model.layers):
        _train(model, run, searched, run.steps)
    else:
        _train(lowering.model, run, searched, run.steps)
        lowering.copy_back(set(lowering.sources))
    finish_run(run.work, model)


def _train(model: keras.Model, run: Run, start: int, end: int) -> None:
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
                answers = np.concatenate([lesson.network.predict_on_batch(part) for part in parts]).argmax(axis=1)
                point["accuracy"] = float(np.mean(answers == run.aside[1]))
            add_point(run.work, **point, seconds=round(time.monotonic() - began))
            began, losses = time.monotonic(), []
    if end == run.steps:
        lesson.finish()


def _settle_groups(model: keras.Model, photos: np.ndarray) -> float:
    """Fix the groups at the nearest that need only shuffles. Returns the share of the weights' effect kept."""
    grouped = [layer for layer in model.layers if isinstance(layer, FLGC)]
    for layer in grouped:
        layer.kernel.assign(layer.kernel * layer.get_mask())
    kept = choose_groups(model, {layer.name: np.ones(layer.kernel.shape[2]) for layer in grouped})
    set_learning(model, groups=False)
    for name, fit in fit_groups(any_size(model), photos)[0].items():
        model.get_layer(name).kernel.assign(fit.kernel)
    return kept
