"""From a dense network to its groups: the weights to arrive at, and the remainder that fades out on the way.

Cutting seven eighths of a kernel leaves a third of its signal. Without normalisation that compounds
from layer to layer until the last ReLUs are dead, and no gradient brings them back.
"""

from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from zoo.graph import Graph, Node, Tensor
from zoo_layers import FLGC

_RIDGE, _LARGEST_GAIN = 0.05, 8.0


@dataclass(frozen=True)
class Fit:
    """The weights of an FLGC layer that stands in for its dense form."""

    kernel: np.ndarray
    bias: np.ndarray


def fit_groups(model: keras.Model, photos: np.ndarray) -> tuple[dict[str, Fit], np.ndarray]:
    """Fit each FLGC layer that has weights outside its groups, given the fitted layers before it.

    Also returns the output on `photos` with all weights counting. The model stays as it is.
    """
    graph, fits = Graph(model), {}
    # Each tensor holds the photos twice: through the dense network, and then through the fitted one.
    tensors = {graph.inputs[0]: ops.convert_to_tensor(np.concatenate([photos, photos]), "float32")}
    done = set(graph.inputs)
    for node in list(graph.nodes.values())[len(done) :]:
        inputs = [tensors[source] for source in node.inputs]
        if has_remainder(node):
            fits[node.name], tensors[node] = _fit(node.op, *ops.split(inputs[0], 2))
        else:
            tensors[node] = node.call(inputs)
        done.add(node)
        tensors = {n: tensor for n, tensor in tensors.items() if n in graph.outputs or not done.issuperset(n.users)}
    return fits, ops.convert_to_numpy(tensors[graph.outputs[0]])[: len(photos)]


def has_remainder(node: Node) -> bool:
    return type(node.op) is FLGC and bool(node.op.kernel.numpy()[:, :, ~node.op.get_mask()].any())


def _fit(layer: FLGC, dense: Tensor, grouped: Tensor) -> tuple[Fit, Tensor]:
    """Each filter follows its dense form by least squares, and then gets that one's mean and variance."""
    bias = layer.bias.numpy() if layer.use_bias else np.zeros(layer.filters, "float32")
    wanted = ops.convert_to_numpy(layer.convolution_op(dense, layer.kernel)) + bias
    kernel, targets = layer.kernel.numpy() * layer.get_mask(), wanted.reshape(-1, layer.filters)
    if layer.kernel_size == layer.strides == (1, 1):
        rows = ops.convert_to_numpy(grouped).reshape(len(targets), -1)
        rows = rows - rows.mean(axis=0)
        channels, filters = layer.get_groups()
        for group in np.intersect1d(channels, filters):
            cell = np.ix_(channels == group, filters == group)
            inside = rows[:, channels == group]
            gram = inside.T @ inside
            ridge = np.diag(_RIDGE * (gram.diagonal() + gram.diagonal().mean()) + 1e-12)
            products = inside.T @ targets[:, filters == group] + ridge @ kernel[0, 0][cell]
            kernel[0, 0][cell] = np.linalg.solve(gram + ridge, products)
    got = ops.convert_to_numpy(layer.convolution_op(grouped, kernel))
    gain = np.clip((targets.std(axis=0) + 1e-12) / (got.std(axis=(0, 1, 2)) + 1e-12), 0, _LARGEST_GAIN)
    if layer.use_bias:
        bias = targets.mean(axis=0) - gain * got.mean(axis=(0, 1, 2))
    return Fit(kernel * gain, bias), layer.activation(ops.concatenate([wanted, got * gain + bias]))
