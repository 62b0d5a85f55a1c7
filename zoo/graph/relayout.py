"""Rebuilding layers for other channels, which is what lowering and pruning have in common.

A *layout* lists, for each position on a tensor's channel axis, the original channel that lies there,
or `PAD`. Lowering permutes and pads; pruning leaves channels out.
"""

from collections.abc import Callable

import numpy as np
from keras import layers

from zoo_layers.graph import Node, Tensor, remake

from .channels import Role, role

PAD = -1


class Relayout:
    """`visit` rebuilds a node for the `layouts`, which are by node name.

    Layers with weights are copied, except opaque ones if `share_opaque`.

    Attributes:
        sources: by node name, for each weight of its new layer, the flat index of every element
            in the original weight, or `PAD`.
    """

    def __init__(self, layouts: dict[str, np.ndarray], share_opaque: bool = False) -> None:
        self.layouts = layouts
        self.sources: dict[str, list[np.ndarray]] = {}
        self._share_opaque = share_opaque

    def visit(self, node: Node, inputs: list[Tensor]) -> Tensor:
        before, after, kind = self.layouts[node.inputs[0].name], self.layouts[node.name], role(node)
        if kind is Role.KEEPS and type(node.op) is layers.Reshape:
            return remake(node, inputs, target_shape=(*node.op.target_shape[:-1], len(after)))
        if not getattr(node.op, "weights", None) or (kind is Role.OPAQUE and self._share_opaque):
            return node.call(inputs)
        if kind is Role.OPAQUE:
            return remake(node, inputs, self.move_weights(node, lambda index: index))
        if kind is Role.KEEPS:
            return remake(node, inputs, self.move_weights(node, lambda i: take(i, after, -2 if i.ndim > 1 else 0)))
        weights = self.move_weights(node, lambda i: take(take(i, before, -2) if i.ndim > 1 else i, after, -1))
        return remake(node, inputs, weights, **{"units" if type(node.op) is layers.Dense else "filters": len(after)})

    def move_weights(
        self, node: Node, move: Callable[[np.ndarray], np.ndarray], count: int | None = None
    ) -> list[np.ndarray]:
        """The node's first `count` weights, each rearranged as `move` rearranges an array of its indices."""
        weights = node.op.get_weights()[:count]
        sources = self.sources[node.name] = [move(np.arange(w.size).reshape(w.shape)) for w in weights]
        return [np.where(index == PAD, 0, w.ravel()[index]) for w, index in zip(weights, sources, strict=True)]


def take(index: np.ndarray, layout: np.ndarray, axis: int) -> np.ndarray:
    """`np.take`, where `PAD` in the layout gives `PAD`."""
    padding = np.full_like(np.take(index, [0], axis), PAD)
    return np.take(np.concatenate([index, padding], axis), layout, axis)
