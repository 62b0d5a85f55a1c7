"""Turning masked FLGC layers into real grouped convolutions.

Each space gets the layout that its grouped layers like best, and the layers around have their weights
permuted to match. What is left before a grouped layer is nothing, a shuffle, or one merged reordering.
"""

from typing import Any

import keras
import numpy as np
from keras import layers

from zoo_layers import FLGC
from zoo_layers.graph import Graph, Node, Tensor

from .channels import Space, ends_across_channels, find_spaces
from .grouped import GroupConv, Reorder
from .relayout import PAD, Relayout, take

_CONV_SETTINGS = ("kernel_size", "strides", "padding", "dilation_rate", "activation", "use_bias")


class Lowering(Relayout):
    """`model` computes what the given model does, with `conv` in place of every grouped layer.

    Attributes:
        grouped: by the name of each layer that replaces an FLGC layer, the name of that layer and
            the layouts that the new one reads and writes.
    """

    def __init__(self, model: keras.Model, conv: type[GroupConv] = GroupConv, share_opaque: bool = False) -> None:
        graph = self._graph = Graph(model)
        self._conv = conv
        self._groups = {node: _live_groups(node.op) for node in graph.nodes.values() if type(node.op) is FLGC}
        spaces = find_spaces(graph)
        chosen = {space: self._choose_layout(space) for space in set(spaces.values())}
        super().__init__({node.name: chosen[space] for node, space in spaces.items()}, share_opaque)
        self.grouped: dict[str, tuple[str, np.ndarray, np.ndarray]] = {}
        self.model = graph.rebuild(self.visit)

    def copy_back(self, names: set[str]) -> list[str]:
        """Give the original model the weights of the named layers of `model`. Returns their original names."""
        lowered, originals = Graph(self.model), []
        for name in names & self.sources.keys():
            originals.append(self.grouped[name][0] if name in self.grouped else name)
            parts = zip(lowered.nodes[name].op.weights, self.sources[name], strict=True)
            for target, (weight, source) in zip(self._graph.nodes[originals[-1]].op.weights, parts, strict=False):
                value = np.zeros(target.shape, "float32")
                value.flat[source[source != PAD]] = weight.numpy()[source != PAD]
                target.assign(value)
        return originals

    def _choose_layout(self, space: Space) -> np.ndarray:
        natural = np.arange(space.width or 0)
        if space.pinned:
            return natural
        read = [self._groups[node][0] for node in space.readers if node in self._groups]
        written = [self._groups[node][1] for node in space.writers if node in self._groups]
        order = np.argsort(read[0], kind="stable") if read else natural
        return _blocks((written + read)[0], order).ravel() if written or read else natural

    def visit(self, node: Node, inputs: list[Tensor]) -> Tensor:
        if node in self._groups:
            return self._lower_flgc(node, inputs[0])
        if type(node.op) is layers.Conv2D and node.op.groups > 1 and node.op.data_format == "channels_last":
            layer = self._grouped_like(node, node.op.filters, node.op.groups, name=node.name)
            output = layer(inputs[0])
            layer.set_weights(self.move_weights(node, lambda index: index))
            return output
        return super().visit(node, inputs)

    def _lower_flgc(self, node: Node, tensor: Tensor) -> Tensor:
        channel_groups, filter_groups = self._groups[node]
        before, after = self.layouts[node.inputs[0].name], self.layouts[node.name]
        count = filter_groups.max() + 1
        reads, writes = _blocks(channel_groups, before, count), _blocks(filter_groups, after, count)

        shuffle = _shuffle_between(before, reads)
        if shuffle is None:
            tensor = Reorder(_positions(reads.ravel(), before), name=f"{node.name}_gather")(tensor)
        # An activation that looks across channels, such as softmax, must wait until they are in order.
        late_activation = ends_across_channels(node)
        in_place = np.array_equal(writes.ravel(), after) and not late_activation
        name = node.name if in_place else f"{node.name}_grouped"
        activation = None if late_activation else node.op.activation
        layer = self._grouped_like(node, writes.size, count, name=name, shuffle=shuffle or 1, activation=activation)
        tensor = layer(tensor)

        def move(index: np.ndarray) -> np.ndarray:
            if index.ndim == 1:
                return take(index, writes.ravel(), axis=0)
            pairs = zip(reads, writes, strict=True)
            return np.concatenate([take(take(index, r, axis=2), w, axis=3) for r, w in pairs], axis=3)

        layer.set_weights(self.move_weights(node, move, count=len(layer.weights)))
        self.sources[name] = self.sources.pop(node.name)
        self.grouped[name] = (node.name, reads.ravel() if shuffle is None else before, writes.ravel())
        if in_place:
            return tensor
        tensor = Reorder(_positions(after, writes.ravel()), name=f"{node.name}_scatter")(tensor)
        return layers.Activation(node.op.activation if late_activation else "linear", name=node.name)(tensor)

    def _grouped_like(self, node: Node, filters: int, groups: int, **changes: Any) -> GroupConv:
        settings = {key: getattr(node.op, key) for key in _CONV_SETTINGS}
        return self._conv(int(filters), groups=int(groups), **settings | changes)


def _live_groups(layer: Any) -> tuple[np.ndarray, np.ndarray]:
    """The layer's groups, renumbered without those that have no filter. Their channels get `PAD`."""
    channels, filters = layer.get_groups()
    number = np.full(layer.group_count, PAD)
    number[np.unique(filters)] = np.arange(len(np.unique(filters)))
    return number[channels], number[filters]


def _blocks(groups: np.ndarray, order: np.ndarray, count: int | None = None) -> np.ndarray:
    """One row of channels for each group, in the sequence that `order` has them, padded to one length."""
    order = order[order != PAD]
    rows = [order[groups[order] == group] for group in (np.unique(groups) if count is None else range(count))]
    width = max(1, *map(len, rows))
    return np.stack([np.pad(row, (0, width - len(row)), constant_values=PAD) for row in rows])


def _shuffle_between(layout: np.ndarray, blocks: np.ndarray) -> int | None:
    """The `GroupConv.shuffle` that turns `layout` into `blocks`, if one does."""
    groups, width = blocks.shape
    if layout.size != blocks.size:
        return None
    for parts in (parts for parts in range(1, width + 1) if width % parts == 0):
        if np.array_equal(layout.reshape(parts, groups, -1).transpose(1, 0, 2).ravel(), blocks.ravel()):
            return parts
    return None


def _positions(wanted: np.ndarray, layout: np.ndarray) -> np.ndarray:
    """Where each wanted channel lies in `layout`. Padding may come from anywhere: its weights are zero."""
    position = {channel: index for index, channel in enumerate(layout)}
    return np.array([position.get(channel, 0) for channel in wanted])
