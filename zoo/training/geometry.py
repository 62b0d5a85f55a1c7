"""The size and shape of `Soap`'s steps for each kind of weight."""

import keras
import numpy as np
from keras import layers

from zoo.graph import Graph
from zoo.graph.grouped import GroupConv
from zoo_layers import IGCV2

from .soap import Geometry

# A step for a bias, against activations that are of order one, and one for the logits of FLGC groups.
_BIAS_UNIT, _LOGIT_UNIT = 0.5, 0.3


def geometry_of(graph: Graph) -> dict[int, Geometry]:
    """Steps in proportion to each filter's size, by the `id` of each weight."""
    ops = [node.op for node in graph.nodes.values()]
    return {id(weight): _geometry(op, weight) for op in ops for weight in getattr(op, "weights", [])}


def _geometry(layer: keras.layers.Layer, weight: keras.Variable) -> Geometry:
    if weight.name.endswith("_logits") or weight.ndim < 2:
        return Geometry(np.array(_BIAS_UNIT if weight.ndim < 2 else _LOGIT_UNIT, "float32"))
    depthwise = isinstance(layer, layers.DepthwiseConv2D)
    size = np.sqrt(np.mean(weight.numpy() ** 2, axis=(0, 1) if depthwise else tuple(range(weight.ndim - 1))))
    typical = np.median(size[size > 0]) if size.any() else 0.01
    groups = 0 if depthwise else layer.group_count if isinstance(layer, GroupConv) else 1
    if isinstance(layer, IGCV2):
        index = [kernel is weight for kernel in layer.kernels].index(True)
        groups = weight.shape[-1] // layer.filter_sizes[index] if index else 0
    return Geometry(np.clip(size, typical / 2, typical * 2).astype("float32"), groups)
