"""The form of a backbone that returns unit vectors, for re-identification."""

import keras
from keras import layers

from zoo.errors import ZooError
from zoo.graph import Graph, Node, Tensor
from zoo_layers import BatchNorm, NonLocal
from zoo_layers.graph import remake

DIMENSIONS = 512


def with_vectors(backbone: keras.Model, name: str, dimensions: int = DIMENSIONS) -> keras.Model:
    """An embedder on the feature map of `backbone`, whose layers it shares."""
    pooled = layers.GlobalAveragePooling2D(name="pool")(backbone.output)
    features = layers.Dense(dimensions, use_bias=False, name="embedding")(pooled)
    neck = BatchNorm(center=False, epsilon=1e-5, momentum=0.9, name="neck")(features)
    return keras.Model(backbone.input, layers.UnitNormalization(name="unit")(neck), name=name)


def without_last_stride(backbone: keras.Model) -> keras.Model:
    graph = Graph(backbone)
    nodes = list(graph.nodes.values())
    last_stage = nodes[nodes.index(_stage_ends(graph)[-2]) + 1 :]

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        strided = node in last_stage and getattr(node.op, "strides", 1) not in (1, (1, 1))
        return remake(node, inputs, strides=1) if strided else node.call(inputs)

    return graph.rebuild(visit)


def with_non_local(model: keras.Model, count: int) -> keras.Model:
    """The model with a `NonLocal` block at the end of each of the `count` stages before the last."""
    graph = Graph(model)
    # On larger maps, the attention would cost more than the whole network.
    places = [node for node in reversed(_stage_ends(graph)[:-1]) if node.shape[1] < graph.inputs[0].shape[1] / 3]
    if not 0 <= count <= len(places):
        raise ZooError(f"expected at most {len(places)} non-local blocks for {model.name}, received {count}")

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        output = node.call(inputs)
        return NonLocal(name=f"{node.name}_non_local")(output) if node in places[:count] else output

    return graph.rebuild(visit)


def _stage_ends(graph: Graph) -> list[Node]:
    """For each size of feature map, the last residual sum, or else the last tensor that no shortcut passes."""
    ends: dict[int, Node] = {}
    for node, cut in zip(graph.nodes.values(), graph.cuts(), strict=True):
        earlier = ends.get(node.shape[1], node)
        if cut and len(node.shape) == 4 and not isinstance(node.op, layers.ZeroPadding2D):
            ends[node.shape[1]] = earlier if _is_sum(earlier) and not _is_sum(node) else node
    return list(ends.values())


def _is_sum(node: Node) -> bool:
    """Whether it is a residual sum, or the ReLU of one."""
    return isinstance((node.inputs[0] if isinstance(node.op, layers.ReLU) else node).op, layers.Add)
