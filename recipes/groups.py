"""The FLGC paper's central claim: learned against fixed and random groups, at equal cost and training.

    python -m recipes.groups CIFAR10 --work FOLDER

One small network trains under plain `model.fit`, three ways and with three seeds. Fixed groups are runs
of neighbouring channels, as in an ordinary grouped convolution. Random ones are those that the learned
ones start from. Finished runs are kept in FOLDER/curve.jsonl, and a new start goes on after them.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

import zoo_weights
from zoo.data.photos import Photos
from zoo.layers import FLGC, set_learning
from zoo.models.blocks import conv_unit, photo_input
from zoo.models.loading import with_head

from .cards import add_point, read_curve
from .cifar import augmented, read_part, read_training

KINDS, SEEDS = ("fixed", "random", "learned"), (0, 1, 2)
GROUPS, BATCH, RATE, LEARNING_SHARE = 8, 128, 0.01, 0.6
# filters and stride of each separable block
BLOCKS = [(64, 2), (64, 1), (128, 2), (128, 1), (128, 1)]


def network() -> keras.Model:
    photo, x = photo_input((32, 32))
    x = conv_unit(x, "stem", 32, 3, stride=2)
    for index, (filters, stride) in enumerate(BLOCKS):
        x = conv_unit(x, f"depthwise{index}", None, 3, stride, activation=None)
        x = conv_unit(x, f"grouped{index}", filters, groups=GROUPS)
    return with_head(keras.Model(photo, x), zoo_weights.labels("cifar10"), "groups")


def batches(photos: Photos, epochs: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for _ in range(epochs):
        images, labels = augmented(photos, rng, 2)
        for start in range(0, len(photos) - BATCH + 1, BATCH):
            yield images[start : start + BATCH].astype("float32"), labels[start : start + BATCH]


def train(kind: str, seed: int, epochs: int, photos: Photos, scored: Photos) -> dict[str, Any]:
    keras.utils.set_random_seed(seed)
    model, rng = network(), np.random.default_rng(seed)
    grouped = [layer for layer in model.layers if isinstance(layer, FLGC)]
    for layer in grouped if kind == "fixed" else ():
        layer.set_groups(*(np.sort(side) for side in layer.get_groups()))

    def members() -> np.ndarray:
        return np.concatenate([layer.get_groups()[0] for layer in grouped])

    start, steps, learning = members(), len(photos) // BATCH, round(LEARNING_SHARE * epochs)
    # Every kind has the same two phases. Learned groups are fixed for the second, in which the rate falls.
    for learn, count, last in ((kind == "learned", learning, RATE), (False, epochs - learning, 0.0)):
        set_learning(model, groups=learn)
        rate = keras.optimizers.schedules.PolynomialDecay(RATE, count * steps, last)
        model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
        model.fit(batches(photos, count, rng), epochs=1, shuffle=False, verbose=0)
    accuracy = np.mean(model.predict(scored.pixels(), 250, verbose=0).argmax(axis=1) == scored.labels)
    return {"accuracy": float(accuracy), "moved": int(np.sum(members() != start)), "channels": len(start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()

    photos, _ = read_training(args.cifar10, 32)
    test = read_part(args.cifar10 / "test", zoo_weights.labels("cifar10"), 32)
    done = [(row["seed"], row["kind"], row["epochs"]) for row in read_curve(args.work)]
    for seed, kind in itertools.product(SEEDS, KINDS):
        if (seed, kind, args.epochs) not in done:
            add_point(
                args.work, kind=kind, seed=seed, epochs=args.epochs, **train(kind, seed, args.epochs, photos, test)
            )
    for kind in KINDS:
        scores = [100 * r["accuracy"] for r in read_curve(args.work) if (r["kind"], r["epochs"]) == (kind, args.epochs)]
        print(f"{kind}: {np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}")


if __name__ == "__main__":
    main()
