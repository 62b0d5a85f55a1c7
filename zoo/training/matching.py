"""What a student and its teacher have in common: whole layers, and tensors that can be compared."""

import numpy as np
from keras import layers

from zoo.graph import Graph, Node
from zoo.graph.folding import foldable


def same_layer(ours: Node | None, theirs: Node | None) -> bool:
    if ours is None or theirs is None or type(ours.op) is not type(theirs.op) or ours.shape[-1] != theirs.shape[-1]:
        return False
    ignored = dict.fromkeys(("name", "trainable", "learn_statistics", "learn_groups"))
    if ours.op.get_config() | ignored != theirs.op.get_config() | ignored:
        return False
    pairs = zip(getattr(ours.op, "weights", []), getattr(theirs.op, "weights", []), strict=True)
    return all(np.array_equal(a.numpy(), b.numpy()) for a, b in pairs)


def shared_prefix(ours: Graph, theirs: Graph) -> dict[Node, Node]:
    """The student's nodes that compute just what one of the teacher's does, and that node."""
    shared = {ours.inputs[0]: theirs.inputs[0]}
    for name, node in ours.nodes.items():
        twin = theirs.nodes.get(name)
        if (
            node.op
            and twin
            and [shared.get(source) for source in node.inputs] == twin.inputs
            and same_layer(node, twin)
        ):
            shared[node] = twin
    # A convolution trains as one with its normalisation, so it is shared only if that is too.
    for conv, norm in foldable(ours).items():
        if norm not in shared:
            shared.pop(conv, None)
    return shared


def landmarks(graph: Graph) -> list[Node]:
    """Residual sums, linear bottlenecks, and the last feature map before and after its activation."""
    maps = [node for node in graph.nodes.values() if len(node.shape) == 4 and node.op]
    norms = set(foldable(graph).values())

    def is_landmark(node: Node) -> bool:
        feeds_a_mixer = any(user is maps[-1] or isinstance(user.op, layers.Conv2D) for user in node.users)
        return type(node.op) is layers.Add or node is maps[-1] or (node in norms and feeds_a_mixer)

    return [node for node in maps if is_landmark(node)]


def last_pooling(graph: Graph) -> list[Node]:
    """The last global pooling, if there is one: the features that do not depend on the input size."""
    kinds = (layers.GlobalAveragePooling2D, layers.GlobalMaxPooling2D)
    return [node for node in graph.nodes.values() if isinstance(node.op, kinds)][-1:]


def comparable(nodes: list[Node], ours: Graph, theirs: Graph) -> list[str]:
    """The names of those of our inner `nodes` that the teacher has too, in the same shape."""
    return [
        node.name
        for node in nodes
        if node.name in theirs.nodes and theirs.nodes[node.name].shape == node.shape and node not in ours.outputs
    ]
