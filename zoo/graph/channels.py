"""Which tensors share their channels, so that reordering one means reordering all."""

import enum
from dataclasses import dataclass, field

import keras
from keras import layers

from zoo_layers import FLGC, BatchNorm
from zoo_layers.graph import Graph, Node


class Role(enum.Enum):
    MIXES = "every output channel is made from the input channels by a kernel"
    KEEPS = "output channel i depends only on channel i of each input"
    OPAQUE = "the channels must stay as they are"


# Exact types: a subclass may compute anything.
_CHANNEL_WISE = {
    layers.Activation,
    layers.Add,
    layers.Average,
    layers.AveragePooling2D,
    layers.Cropping2D,
    layers.DepthwiseConv2D,
    layers.Dropout,
    layers.GlobalAveragePooling2D,
    layers.GlobalMaxPooling2D,
    layers.Identity,
    layers.LeakyReLU,
    layers.Maximum,
    layers.MaxPooling2D,
    layers.Multiply,
    layers.ReLU,
    layers.Reshape,
    layers.SpatialDropout2D,
    layers.Subtract,
    layers.UpSampling2D,
    layers.ZeroPadding2D,
}
_POINT_WISE = {
    keras.activations.get(name)
    for name in (
        "linear",
        "relu",
        "relu6",
        "sigmoid",
        "hard_sigmoid",
        "silu",
        "hard_silu",
        "gelu",
        "tanh",
        "elu",
    )
}
# What `x + y`, `x * 2` and `keras.ops.relu(x)` leave in a graph. These classes are not public.
_POINT_WISE_OPERATIONS = {"Add", "Subtract", "Multiply", "TrueDivide", "Divide", "Relu", "Relu6", "Sigmoid", "Silu"}
NORMALISATIONS = (layers.BatchNormalization, BatchNorm)


def role(node: Node) -> Role:
    """What a node does with the last axis of its inputs."""
    op, kind = node.op, type(node.op)
    if getattr(op, "data_format", "channels_last") != "channels_last":
        return Role.OPAQUE
    if kind in (FLGC, layers.Dense) or (kind is layers.Conv2D and op.groups == 1):
        return Role.MIXES
    keeps = (
        kind in _CHANNEL_WISE
        or (kind in NORMALISATIONS and op.axis in (-1, len(node.shape) - 1))
        or _is_point_wise_operation(node)
    )
    same_width = all(source.shape[-1:] == node.shape[-1:] for source in node.inputs)
    return Role.KEEPS if keeps and same_width and not ends_across_channels(node) else Role.OPAQUE


def ends_across_channels(node: Node) -> bool:
    """Whether the node's activation, such as a softmax, looks at more than one channel."""
    return getattr(node.op, "activation", keras.activations.linear) not in _POINT_WISE


def _is_point_wise_operation(node: Node) -> bool:
    return (
        not isinstance(node.op, layers.Layer)
        and type(node.op).__name__ in _POINT_WISE_OPERATIONS
        and all(isinstance(leaf, Node | int | float) for leaf in keras.tree.flatten(node.arguments))
    )


@dataclass(eq=False)
class Space:
    """Tensors with the same channels, and the layers that write and read those channels."""

    width: int
    nodes: list[Node]
    writers: list[Node] = field(default_factory=list)
    readers: list[Node] = field(default_factory=list)
    pinned: bool = False
    """Something outside, or an opaque layer, depends on the order of these channels."""


def find_spaces(graph: Graph) -> dict[Node, Space]:
    """The space of every node."""
    spaces: dict[Node, Space] = {}
    for node in graph.nodes.values():
        space = spaces[node] = Space(node.shape[-1] if node.shape else 0, [node])
        if role(node) is Role.KEEPS:
            for source in node.inputs:
                if spaces[source] is not space:
                    space.nodes = spaces[source].nodes + space.nodes
                    spaces.update(dict.fromkeys(space.nodes, space))
    for node, space in spaces.items():
        space.pinned |= node in graph.outputs or ends_across_channels(node)
        if role(node) is Role.MIXES:
            space.writers.append(node)
            spaces[node.inputs[0]].readers.append(node)
        elif role(node) is Role.OPAQUE:
            for touched in (node, *node.inputs):
                spaces[touched].pinned = True
    return spaces
