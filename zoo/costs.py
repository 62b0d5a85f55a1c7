"""`zoo.cost`: multiply-adds and parameters."""

import math
from dataclasses import dataclass

import keras
from keras import layers

from zoo.errors import ZooError
from zoo.graph import Graph, Node
from zoo_layers import FLGC, IGCV2, LCFCDecoder, LCFCEncoder, NonLocal

_TRANSPOSED = (layers.Conv2DTranspose, LCFCDecoder)
_CONVOLUTIONS = (
    layers.Conv2D,
    layers.DepthwiseConv2D,
    layers.SeparableConv2D,
    IGCV2,
    NonLocal,
    LCFCEncoder,
    *_TRANSPOSED,
)


@dataclass(frozen=True)
class LayerCost:
    name: str
    kind: str
    madds: int
    params: int


@dataclass(frozen=True)
class Cost:
    """`madds` and `params` count convolution kernels, as the papers do. The `total_` pair adds dense layers."""

    layers: list[LayerCost]
    madds: int
    params: int
    total_madds: int
    total_params: int

    def __str__(self) -> str:
        rows = [(row.name, row.madds, row.params) for row in self.layers]
        rows += [("convolutions", self.madds, self.params), ("total", self.total_madds, self.total_params)]
        width = max(len(name) for name, _, _ in rows)
        lines = [f"{name:{width}} {madds:15,} {params:12,}" for name, madds, params in rows]
        return "\n".join([f"{'layer':{width}} {'MAdds':>15} {'parameters':>12}", *lines])


def cost(model: keras.Model) -> Cost:
    """The cost of one image, by layer and in total. Of an FLGC kernel only the part inside the groups counts."""
    rows, counted = [], set()
    for node in Graph(model).nodes.values():
        if isinstance(node.op, (*_CONVOLUTIONS, layers.Dense)):
            weights = _kernel_weights(node)
            is_dense = isinstance(node.op, layers.Dense)
            params = 0 if id(node.op) in counted else weights
            counted.add(id(node.op))
            positions = _positions(node)
            madds = node.op.madds(node.shape) if isinstance(node.op, NonLocal) else weights * positions
            rows.append((is_dense, LayerCost(node.name, type(node.op).__name__, madds, params)))
    every, convolutions = [row for _, row in rows], [row for is_dense, row in rows if not is_dense]
    return Cost(
        every,
        sum(row.madds for row in convolutions),
        sum(row.params for row in convolutions),
        sum(row.madds for row in every),
        sum(row.params for row in every),
    )


def _kernel_weights(node: Node) -> int:
    if isinstance(node.op, FLGC):
        return int(node.op.get_mask().sum()) * math.prod(node.op.kernel_size)
    return sum(math.prod(weight.shape) for weight in node.op.weights if weight.name.endswith("kernel"))


def _positions(node: Node) -> int:
    """How many times the kernel is applied."""
    shape = node.inputs[0].shape if isinstance(node.op, _TRANSPOSED) else node.shape
    sides = shape[2:] if getattr(node.op, "data_format", None) == "channels_first" else shape[1:-1]
    if None in sides:
        raise ZooError(f"expected a model with a fixed input size, but {node.name} has shape {shape}")
    return math.prod(sides)
