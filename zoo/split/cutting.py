"""Where a network can be cut in two."""

from dataclasses import dataclass

import keras

from zoo.costs import cost
from zoo.errors import ZooError
from zoo.graph import Graph
from zoo_layers.graph import copy


@dataclass(frozen=True)
class Cut:
    name: str
    """The last layer on the device."""
    shape: tuple[int, int, int]
    share: float
    """The device's share of the multiply-adds."""


def cuts(model: keras.Model) -> list[Cut]:
    """The feature maps that are all that the later layers need, in running order."""
    graph, costs = Graph(model), cost(model)
    madds, done, found = {row.name: row.madds for row in costs.layers}, 0, []
    for node, is_cut in zip(graph.nodes.values(), graph.cuts(), strict=True):
        done += madds.get(node.name, 0)
        if is_cut and done and len(node.shape) == 4 and node not in graph.outputs:
            found.append(Cut(node.name, node.shape[1:], done / costs.total_madds))
    return found


def find_cut(model: keras.Model, name: str) -> Cut:
    valid, order = {cut.name: cut for cut in cuts(model)}, list(Graph(model).nodes)
    if name in valid:
        return valid[name]
    if name not in order:
        raise ZooError(f"{model.name} has no layer named {name!r}; its valid cuts are {', '.join(valid) or 'none'}")
    before = [other for other in order[: order.index(name)] if other in valid]
    nearby = ", ".join(before[-2:] + list(valid)[len(before) :][:2]) or "none"
    raise ZooError(
        f"cannot cut after {name}: a skip connection crosses there, or it is no learned feature map; "
        f"the valid cuts nearby are {nearby}"
    )


def halves(model: keras.Model, cut: str) -> tuple[keras.Model, keras.Model]:
    """Frozen copies of the layers up to and including `cut`, and of those after it."""
    graph, shape = Graph(model), find_cut(model, cut).shape
    front, back = graph.rebuild(copy, outputs=[cut]), graph.rebuild(copy, inputs={cut: shape})
    for weighted in (layer for half in (front, back) for layer in half.layers if layer.weights):
        weighted.trainable = False
    return front, back
