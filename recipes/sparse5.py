"""Train `sparse5_cifar10` with structured sparsity, or its control with L1 alone.

    python -m recipes.sparse5 CIFAR10 --work FOLDER [--l1-only]

The run saves each epoch in FOLDER and goes on from there when started again. It never reads the test
set: `recipes.publish_sparse5` does that, once.
"""

import argparse
from pathlib import Path
from typing import Any

import keras
import numpy as np

import zoo
from zoo.data.photos import Photos
from zoo.files import replacing
from zoo.layers import StructuredSparsity

from .cards import add_point
from .cifar import augmented, read_training

NAME = "sparse5_cifar10"
BATCH, RATE, DECAY_SHARE, L1 = 128, 4e-3, 0.6, 0.01
# The penalty on each layer's filters, and the width at which it stops.
PENALTIES = {
    "conv1": (0.05, 24),
    "conv2": (0.05, 56),
    "conv3": (0.08, 112),
    "conv4": (0.12, 168),
    "conv5": (0.2, 160),
}


def widths(model: keras.Model) -> list[int]:
    return [model.get_layer(name).filters for name in PENALTIES]


class StopAtWidth(keras.callbacks.Callback):
    """Ends `fit` when one of the named layers is down to its width. Filters die by dozens within an epoch."""

    def __init__(self, names: list[str]) -> None:
        super().__init__()
        self.names, self.steps = names, 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.steps = batch + 1
        for name in self.names:
            if np.count_nonzero(self.model.get_layer(f"{name}_bn").gamma.numpy()) <= PENALTIES[name][1]:
                self.model.stop_training = True


def train_epoch(model: keras.Model, photos: Photos, epoch: int, epochs: int, structured: bool) -> keras.Model:
    """The model after one more epoch, without the filters that died in it."""
    images, labels = augmented(photos, np.random.default_rng(epoch), photos.size[0] // 8)
    seen = 0
    while seen < len(images):
        ends = (epoch + seen / len(images), epoch + 1)
        first, last = (RATE * min(1, (1 - done / epochs) / DECAY_SHARE) for done in ends)
        rate = keras.optimizers.schedules.PolynomialDecay(first, -(-(len(images) - seen) // BATCH), last)
        optimizer = keras.optimizers.AdamW(rate, 0.05)
        optimizer.exclude_from_weight_decay(var_names=["gamma", "beta", "bias"])
        model.compile(optimizer, "sparse_categorical_crossentropy")
        wide = [name for name, (_, width) in PENALTIES.items() if structured and model.get_layer(name).filters > width]
        penalties = [StructuredSparsity(filters=PENALTIES[name][0], only=[model.get_layer(name)]) for name in wide]
        stop = StopAtWidth(wide)
        callbacks = [StructuredSparsity(l1=L1), *penalties, stop]
        model.fit(images[seen:], labels[seen:], BATCH, callbacks=callbacks, shuffle=False, verbose=0)
        model, seen = zoo.prune.zeros(model) if wide else model, seen + stop.steps * BATCH
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--l1-only", action="store_true")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    saved = sorted(args.work.glob("epoch_*.keras"))
    model = keras.saving.load_model(saved[-1], compile=False) if saved else zoo.load(NAME, weights=None)
    photos, aside = read_training(args.cifar10, model.input_shape[1])
    for epoch in range(len(saved), args.epochs):
        model = train_epoch(model, photos, epoch, args.epochs, not args.l1_only)
        with replacing(args.work / f"epoch_{epoch + 1:03}.keras") as draft:
            model.save(draft)
        accuracy = float(np.mean(model.predict(aside.pixels(), verbose=0).argmax(1) == aside.labels))
        add_point(args.work, epoch=epoch + 1, of=args.epochs, accuracy=accuracy, widths=widths(model))


if __name__ == "__main__":
    main()
