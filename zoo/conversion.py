"""`zoo.to_flgc`: giving a trained CNN learnable groups."""

from typing import Any

import keras
import numpy as np

from zoo.data.sources import as_images
from zoo.errors import ZooError
from zoo.graph import Graph, Node, Tensor, copy
from zoo.graph.channels import Space, find_spaces
from zoo.training.grouping import choose_groups
from zoo.training.statistics import channel_moments
from zoo_layers import FLGC

_FEWEST_CHANNELS, _FEWEST_FILTERS = 64, 96
# Reordering one value in LiteRT takes about as long as this many multiply-adds, with a margin.
_REORDERING_COST = 100
_MOST_PHOTOS = 64


def to_flgc(model: keras.Model, groups: int = 4, data: Any = None) -> keras.Model:
    """A copy of `model` whose 1×1 convolutions are FLGC layers wherever that saves time.

    The groups are those that keep most of the trained weights' effect, and are fixed. Accuracy falls
    until `zoo.distill(copy, model, data)` brings it back.

    Args:
        data: photos, as for `zoo.distill`. With them, a weight counts by how much its input varies.
    """
    if groups < 2:
        raise ZooError(f"expected at least 2 groups, received {groups}")
    graph = Graph(model)
    spaces = find_spaces(graph)
    chosen = [node for node in graph.nodes.values() if _saves_time(node, groups, spaces)]

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        if node not in chosen:
            return copy(node, inputs)
        layer = FLGC.from_config(node.op.get_config() | {"name": node.name, "groups": groups, "learn_groups": False})
        output = layer(inputs[0])
        layer.set_weights([*node.op.get_weights(), *layer.get_weights()[-2:]])
        return output

    converted = graph.rebuild(visit)
    variances = {node.name: np.ones(node.inputs[0].shape[-1]) for node in chosen}
    if chosen and data is not None:
        images = as_images(data, model.input_shape[1:], _MOST_PHOTOS).sample(_MOST_PHOTOS)
        names = list(dict.fromkeys(node.inputs[0].name for node in chosen))
        moments = channel_moments(model, names, images.pixels(np.arange(len(images))))
        variances = {node.name: moments[node.inputs[0].name][1] for node in chosen}
    if chosen:
        choose_groups(converted, variances)
    return converted


def _saves_time(node: Node, groups: int, spaces: dict[Node, Space]) -> bool:
    op = node.op
    if type(op) is not keras.layers.Conv2D or (op.kernel_size, op.groups, op.data_format) != (
        (1, 1),
        1,
        "channels_last",
    ):
        return False
    source = node.inputs[0]
    channels, filters = source.shape[-1], op.filters
    # A layer on a single pixel, such as a classifier or a squeeze-and-excite gate, takes next to no time.
    if channels < max(_FEWEST_CHANNELS, groups) or filters < max(_FEWEST_FILTERS, groups) or node.shape[1:3] == (1, 1):
        return False
    reordered = spaces[source].pinned * channels * op.strides[0] * op.strides[1] + spaces[node].pinned * filters
    return channels * filters * (1 - 1 / groups) > reordered * _REORDERING_COST
