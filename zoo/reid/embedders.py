"""`zoo.reid.embedder`: a zoo backbone that returns unit vectors."""

import keras
from keras import layers

from zoo.data.images import Size, height_and_width
from zoo.errors import ZooError
from zoo.graph import Graph, Node, Tensor
from zoo.models.loading import load
from zoo_layers import BatchNorm, NonLocal, set_learning
from zoo_layers.graph import remake

from .people import SIZE


def embedder(
    backbone: str = "mobilenetv2",
    *,
    input_size: Size = SIZE,
    dimensions: int = 512,
    halve_last: bool = False,
    non_local: int = 0,
    weights: str | None = "pretrained",
) -> keras.Model:
    """A model from RGB in 0–255 to unit vectors, ready for `trainer`. Its head is not trained yet.

    Args:
        backbone, weights: as for `zoo.load`.
        halve_last: keep the stride of the last stage, which is faster and less accurate.
        non_local: how many `NonLocal` blocks to add, one at the end of each stage before the last.
    """
    graph = Graph(load(backbone, include_top=False, input_size=height_and_width(input_size), weights=weights))
    ends, nodes = _stage_ends(graph)[:-1], list(graph.nodes.values())
    last_stage = nodes[nodes.index(ends[-1]) + 1 :]
    # On larger maps, the attention would cost more than the whole network.
    places = [node for node in reversed(ends) if node.shape[1] < graph.inputs[0].shape[1] / 3]
    if not 0 <= non_local <= len(places):
        raise ZooError(f"expected at most {len(places)} non-local blocks for {backbone}, received {non_local}")

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        strided = node in last_stage and getattr(node.op, "strides", 1) not in (1, (1, 1))
        output = remake(node, inputs, strides=1) if strided and not halve_last else node.call(inputs)
        return NonLocal(name=f"{node.name}_non_local")(output) if node in places[:non_local] else output

    body = graph.rebuild(visit)
    pooled = layers.GlobalAveragePooling2D(name="pool")(body.output)
    features = layers.Dense(dimensions, use_bias=False, name="embedding")(pooled)
    neck = BatchNorm(center=False, epsilon=1e-5, momentum=0.9, name="neck")(features)
    model = keras.Model(body.input, layers.UnitNormalization(name="unit")(neck), name=f"reid_{backbone}")
    set_learning(model, statistics=True)
    return model


def _stage_ends(graph: Graph) -> list[Node]:
    """For each size of feature map, the last residual sum, or else the last tensor that no shortcut passes."""
    ends: dict[int, Node] = {}
    for node, cut in zip(graph.nodes.values(), graph.cuts(), strict=True):
        earlier = ends.get(node.shape[1], node)
        if cut and not isinstance(node.op, layers.ZeroPadding2D):
            ends[node.shape[1]] = earlier if _is_sum(earlier) and not _is_sum(node) else node
    return list(ends.values())


def _is_sum(node: Node) -> bool:
    """Whether it is a residual sum, or the ReLU of one."""
    return isinstance((node.inputs[0] if isinstance(node.op, layers.ReLU) else node).op, layers.Add)
