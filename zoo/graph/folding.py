"""Folding batch normalisation into the convolution before it, and taking it out again."""

from typing import Any

import keras
import numpy as np
from keras import layers

from zoo_layers import FLGC, IGCV2
from zoo_layers.graph import Graph, Node, Tensor, remake

from .channels import NORMALISATIONS, Role, role


def foldable(graph: Graph) -> dict[Node, Node]:
    """Each convolution whose output goes straight and only into a normalisation, and that normalisation."""
    return {
        node: user
        for node in graph.nodes.values()
        if type(node.op) in (FLGC, IGCV2, layers.Conv2D, layers.DepthwiseConv2D)
        and node.op.activation is keras.activations.linear
        and node.op.data_format == "channels_last"
        and (user := graph.only_user(node))
        and type(user.op) in NORMALISATIONS
        and role(user) is Role.KEEPS
    }


def scale_and_offset(norm: Any) -> tuple[np.ndarray, np.ndarray]:
    """What a normalisation layer multiplies by, and then adds, in inference."""
    gamma = norm.gamma.numpy() if norm.scale else 1
    beta = norm.beta.numpy() if norm.center else 0
    scale = gamma / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    return scale, beta - norm.moving_mean.numpy() * scale


def by_filter(conv: Any, values: np.ndarray) -> np.ndarray:
    """One value for each output channel, shaped to multiply the kernel of `conv`."""
    return values.reshape(conv.kernel.shape[2:]) if isinstance(conv, layers.DepthwiseConv2D) else values


def fold(model: keras.Model) -> keras.Model:
    """A model that computes the same in inference without normalisation after convolutions.

    Each folded normalisation leaves an `Identity` of its name, so every tensor can still be found.
    """
    graph = Graph(model)
    pairs = foldable(graph)
    folded = set(pairs.values())

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        if node in folded:
            return layers.Identity(name=node.name)(inputs[0])
        if node not in pairs:
            return node.call(inputs)
        scale, offset = scale_and_offset(pairs[node].op)
        kernel, *rest = node.op.get_weights()
        bias = rest.pop(0) if node.op.use_bias else 0
        return remake(node, inputs, [kernel * by_filter(node.op, scale), bias * scale + offset, *rest], use_bias=True)

    return graph.rebuild(visit)
