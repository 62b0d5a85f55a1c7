"""Training the last layers of a model on stored activations, an epoch at a time."""

from dataclasses import asdict
from pathlib import Path

import keras
import numpy as np

from zoo.progress import progress

from .activations import Activations
from .checkpoints import read_notes, restore_checkpoint, save_checkpoint
from .head import balancing_weights
from .history import History, Point, accuracy_and_loss
from .soap import Geometry, Soap

_BATCH = 32
_RATE, _FEW_PHOTOS, _MOST_RAISE = 0.005, 60, 3
_SMOOTHING = 0.05


def peak_rate(labels: np.ndarray) -> float:
    """With few photos a class, a model does best near its pretrained weights. With more, it gains from leaving them."""
    return _RATE * float(np.clip(np.sqrt(np.median(np.bincount(labels)) / _FEW_PHOTOS), 1, _MOST_RAISE))


def fine_tune(
    tail: keras.Model,
    geometry: dict[int, Geometry],
    train: Activations,
    val: Activations,
    history: History,
    *,
    epochs: int,
    seed: int,
    checkpoint: Path | None,
    run_id: str,
) -> None:
    """Train `tail` and add each epoch to `history`. `val` is only watched.

    A `checkpoint` that a run with the same `run_id` left is resumed.
    """
    rate = peak_rate(train.labels)
    optimizer = Soap(rate, geometry)
    optimizer.build(tail.trainable_variables)
    tail.compile(optimizer, keras.losses.CategoricalCrossentropy(label_smoothing=_SMOOTHING), metrics=["accuracy"])
    state = [*tail.trainable_variables, *optimizer.variables]
    if checkpoint and checkpoint.exists() and read_notes(checkpoint).get("run") == run_id:
        history.fine_tuning = [Point(**point) for point in restore_checkpoint(checkpoint, state)["epochs"]]
        history.resumed_after = len(history.fine_tuning)

    weights, targets = balancing_weights(train.labels), np.eye(tail.output_shape[-1], dtype="float32")
    steps = len(train.labels) // _BATCH
    for epoch in range(len(history.fine_tuning), epochs):
        rng = np.random.default_rng([seed, epoch])
        batches = rng.permutation(len(train.labels))[: steps * _BATCH].reshape(steps, _BATCH)
        scores = []
        for step, chosen in enumerate(progress(batches, f"fine-tuning {epoch + 1}/{epochs}"), epoch * steps):
            optimizer.prepare_step(step, epochs * steps, rate)
            scores.append(tail.train_on_batch(train.draw(chosen, rng), targets[train.labels[chosen]], weights[chosen]))
        loss, accuracy = np.mean(scores, axis=0).tolist()
        history.fine_tuning.append(Point(accuracy, loss, *accuracy_and_loss(val.through(tail), val.labels)))
        if checkpoint:
            save_checkpoint(checkpoint, state, {"run": run_id, "epochs": [asdict(p) for p in history.fine_tuning]})
