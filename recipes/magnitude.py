"""What magnitude pruning to 80% does to a CIFAR-10 model's zipped size, latency and accuracy.

python -m recipes.magnitude CIFAR10 MODEL.keras
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path

import keras
import numpy as np

import zoo
import zoo_weights
from zoo.benchmark import benchmark
from zoo.evaluation import evaluate
from zoo.runtime import open_runner

from .cifar import augmented, read_part

BATCH, RATE, SPARSITY = 128, 5e-4, 0.8


def main(cifar10: str, saved: str) -> None:
    keras.utils.set_random_seed(0)
    before, after = (keras.saving.load_model(saved, compile=False) for _ in range(2))
    labels, size = zoo_weights.labels("cifar10"), before.input_shape[1]
    images, classes = augmented(read_part(Path(cifar10, "train"), labels, size), np.random.default_rng(0), size // 8)
    steps = len(images) // BATCH
    rate = keras.optimizers.schedules.PolynomialDecay(RATE, steps, 0)
    after.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    schedule = zoo.prune.PolynomialDecay(0.0, SPARSITY, begin_step=0, end_step=200, frequency=20)
    after.fit(images, classes, BATCH, callbacks=[zoo.prune.Magnitude(schedule)], verbose=0)

    test = read_part(Path(cifar10, "test"), labels, size)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "before.tflite"), Path(folder, "after.tflite")]
        for model, path in zip((before, after), paths, strict=True):
            zoo.export(model, path, verbose=False)
        for path, timing in zip(paths, benchmark(paths, 500), strict=True):
            row = {"model": path.stem, "bytes": path.stat().st_size, "zipped": len(zlib.compress(path.read_bytes()))}
            print(json.dumps(row | {"speedup": timing.speedup, "accuracy": evaluate(open_runner(path), test).accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
