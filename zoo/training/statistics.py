"""Measuring a model's tensors on photos."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from zoo.graph import Graph
from zoo.graph.channels import NORMALISATIONS

# Every probed tensor of a batch is held at once, and TensorFlow does not give that memory back.
_BATCH = 4


def channel_moments(model: keras.Model, names: Sequence[str], photos: np.ndarray) -> dict[str, np.ndarray]:
    """For each named tensor, its channels' means and variances as two rows."""
    graph = Graph(model)
    probe = graph.rebuild(inputs={graph.inputs[0].name: photos.shape[1:]}, outputs=names)
    sums: dict[str, np.ndarray] = {}
    for start in range(0, len(photos), _BATCH):
        batch = photos[start : start + _BATCH].astype("float32")
        for name, tensor in zip(names, keras.tree.flatten(probe(batch, training=False)), strict=True):
            moments = ops.moments(tensor, axes=list(range(len(tensor.shape) - 1)))
            mean, variance = (ops.convert_to_numpy(moment).astype("float64") for moment in moments)
            sums[name] = sums.get(name, 0) + np.stack([mean, variance + mean**2]) * len(batch) / len(photos)
    return {name: np.stack([mean, np.maximum(square - mean**2, 0)]) for name, (mean, square) in sums.items()}


def outputs_of(model: keras.Model, photos: np.ndarray) -> np.ndarray:
    """The model's outputs, without the time that `predict` takes to compile."""
    batches = (photos[start : start + _BATCH].astype("float32") for start in range(0, len(photos), _BATCH))
    return np.concatenate([ops.convert_to_numpy(model(batch, training=False)) for batch in batches])


def calibrate(model: keras.Model, photos: np.ndarray) -> None:
    """Give each normalisation layer that learns its statistics those of `photos`, in one batch."""
    momenta = {node.op: node.op.momentum for node in Graph(model).nodes.values() if type(node.op) in NORMALISATIONS}
    for layer in momenta:
        layer.momentum = 0.0
    model(photos.astype("float32"), training=True)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
