"""Which channels are tied together. A *unit* is a set of channels, across tensors, that can only be cut as one."""

import math

import numpy as np
from keras import layers
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from zoo.graph import Graph, Node
from zoo.graph.channels import Role, ends_across_channels, role

from .mixers import Mixer, is_mixer


class Ties:
    """
    Attributes:
        units: the unit of each channel of each node.
        free: for each unit, whether it may be cut.
        unfollowed: the layers that keep channels whole which could otherwise be cut.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.mixers = {node: Mixer.of(node) for node in graph.nodes.values() if is_mixer(node)}
        channels, count = {}, 0
        for node in graph.nodes.values():
            width = (node.shape[-1] or 1) if node.shape else 1
            channels[node] = np.arange(count, count + width)
            count += width
        origins = {node: spread(node, channels) for node in channels if node not in self.mixers}
        pairs = [np.stack([channels[node], origin]) for node, found in origins.items() for origin in found]
        links = np.concatenate([np.zeros((2, 0), int), *pairs], axis=1)
        total, unit_of = connected_components(coo_array((np.ones(links.shape[1]), links), (count, count)), False)
        self.units = {node: unit_of[numbers] for node, numbers in channels.items()}

        self.free = np.ones(total, bool)
        for node in (*graph.inputs, *graph.outputs):
            self.free[self.units[node]] = False
        blocked = {node: [node, *node.inputs] for node, found in origins.items() if node.op and not found}
        blocked |= {node: [node] for node in self.mixers if ends_across_channels(node)}
        touched = {node: np.concatenate([self.units[n] for n in near]) for node, near in blocked.items()}
        for node in blocked.keys() & graph.outputs:
            # A final softmax costs nothing: the outputs keep their width, so its input would have to anyway.
            if node not in self.mixers and all(source.shape == node.shape for source in node.inputs):
                self.free[touched[node]] = False
        written = np.isin(np.arange(total), np.concatenate([[], *(self.units[node] for node in self.mixers)]))
        self.unfollowed = [node for node, units in touched.items() if (self.free & written)[units].any()]
        for units in touched.values():
            self.free[units] = False

    def families(self) -> list[list[np.ndarray]]:
        """The free units, by the layers that write them, and within that by the groups that they lie in."""
        writers: dict[int, list[str]] = {unit: [] for unit in np.flatnonzero(self.free).tolist()}
        groups: dict[int, list[int]] = {unit: [] for unit in writers}
        for node, mixer in self.mixers.items():
            for unit in set(self.units[node]) & writers.keys():
                writers[unit].append(node.name)
            for side, numbers in ((node, mixer.filter_groups), (node.inputs[0], mixer.channel_groups)):
                for unit, number in zip(self.units[side], numbers, strict=True) if numbers.any() else ():
                    groups.get(unit, []).append(number)
        families: dict[tuple[str, ...], dict[tuple[int, ...], list[int]]] = {}
        for unit, names in writers.items():
            families.setdefault(tuple(names), {}).setdefault(tuple(groups[unit]), []).append(unit)
        return [[np.array(cell) for cell in cells.values()] for cells in families.values()]


def spread(node: Node, values: dict[Node, np.ndarray]) -> list[np.ndarray]:
    """Carry values, one for each channel of each input, to the output channels that are made from them.

    There is one array for each input that is tied to the output, and none if the node cannot be followed.
    """
    op, kind = node.op, type(node.op)
    if op is None or getattr(op, "data_format", "channels_last") != "channels_last" or ends_across_channels(node):
        return []
    inputs = [values[source] for source in node.inputs]
    if role(node) is Role.KEEPS:
        return inputs
    if kind is layers.Concatenate and op.axis in (-1, len(node.shape) - 1):
        return [np.concatenate(inputs)]
    if kind is layers.Flatten and node.shape[-1]:
        return [np.tile(inputs[0], math.prod(node.inputs[0].shape[1:-1]))]
    if kind is layers.DepthwiseConv2D:
        return [np.repeat(inputs[0], op.depth_multiplier)]
    if kind is layers.Multiply:  # a gate of one channel
        return [value for value in inputs if len(value) > 1]
    return []
