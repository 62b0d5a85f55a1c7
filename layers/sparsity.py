"""Structured sparsity learning (Wen et al., NeurIPS 2016)."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from .graph import Graph, Node

_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)
# The strength, the variables that its groups are made of, and the axes that number the groups.
_Penalty = tuple[float, list[keras.Variable], tuple[int, ...]]


class StructuredSparsity(keras.callbacks.Callback):
    """Group-lasso and L1 penalties on a model's trainable convolutions, as a proximal step after each batch.

    A gradient never lands on zero, and this step does. A penalty of λ shrinks a group of n weights
    by λ·√n times the learning rate. `zoo.prune.zeros` then cuts out the groups that are zero.

    Normalisation undoes the shrinking of a filter. So where it follows a convolution, the groups
    for `filters` and `depth` are made of its scale and offset instead, and the other penalties
    leave each filter its length.

    >>> model.fit(x, y, callbacks=[StructuredSparsity(filters=0.1, l1=0.01)])

    Args:
        filters, channels: the penalty on each filter, and on each input channel of a kernel.
        shape: on each position within a kernel.
        depth: on each residual branch, through the last convolution before its `Add`.
        l1: on each weight alone.
        only: the convolutions to penalise. By default, all.
    """

    def __init__(
        self,
        *,
        filters: float = 0.0,
        channels: float = 0.0,
        shape: float = 0.0,
        depth: float = 0.0,
        l1: float = 0.0,
        only: Sequence[layers.Layer] | None = None,
    ) -> None:
        super().__init__()
        if min(filters, channels, shape, depth, l1) < 0:
            raise ValueError(f"Expected no negative penalty. Received {(filters, channels, shape, depth, l1)}.")
        self.filters, self.channels, self.shape, self.depth, self.l1 = filters, channels, shape, depth, l1
        self.only = only

    def on_train_begin(self, logs: Any = None) -> None:
        self._penalties: list[_Penalty] = []
        self._rescaled: list[tuple[keras.Variable, tuple[int, ...]]] = []
        graph = Graph(self.model)
        for node in graph.nodes.values():
            conv, after = node.op, graph.only_user(node)
            if not (isinstance(conv, _CONVOLUTIONS) and conv.trainable and (self.only is None or conv in self.only)):
                continue
            end = after if after and isinstance(after.op, layers.BatchNormalization) else node
            norm = end.op if end is not node else None
            last = norm if norm and norm.scale and norm.trainable else conv
            writes = [weight for weight in last.trainable_weights if not weight.name.endswith("_logits")]
            penalties: list[_Penalty] = [(self.l1, [conv.kernel], (-4, -3, -2, -1))]
            if conv.kernel_size != (1, 1):
                penalties.append((self.shape, [conv.kernel], (-4, -3)))
            if isinstance(conv, layers.Conv2D):
                penalties.append((self.channels, [conv.kernel], (-2,)))
            if isinstance(conv, layers.Conv2D) or last is norm:
                penalties.append((self.filters, writes, (-1,)))
            if _is_sum(graph.only_user(end)) and not _is_shortcut(node):
                penalties.append((self.depth, writes, ()))
            renormalises = last is norm and getattr(norm, "learn_statistics", True)
            if renormalises and (self.l1 or self.shape or self.channels):
                self._rescaled.append((conv.kernel, (0, 1, 2) if isinstance(conv, layers.Conv2D) else (0, 1)))
            self._penalties += [penalty for penalty in penalties if penalty[0]]
        self._batch = -1

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._batch = -1

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        rate = float(ops.convert_to_numpy(self.model.optimizer.learning_rate)) * (batch - self._batch)
        self._batch = batch
        lengths = [_lengths(kernel, axes) for kernel, axes in self._rescaled]
        for strength, variables, axes in self._penalties:
            _shrink(variables, axes, rate * strength)
        for (kernel, axes), before in zip(self._rescaled, lengths, strict=True):
            kernel.assign(kernel * ops.divide_no_nan(before, _lengths(kernel, axes)))


def _lengths(kernel: keras.Variable, axes: tuple[int, ...]) -> Any:
    return ops.sqrt(ops.sum(ops.square(kernel), axes, keepdims=True))


def _shrink(variables: list[keras.Variable], axes: tuple[int, ...], amount: float) -> None:
    """Move each group towards zero by `amount`·√size, and stop there."""
    squares, size = 0, 0
    for variable in variables:
        within = [axis for axis in range(-variable.ndim, 0) if axis not in axes]
        squares += ops.sum(ops.square(variable), within, keepdims=bool(axes)) if within else ops.square(variable)
        size += math.prod(variable.shape[axis] for axis in within)
    factor = ops.relu(1 - amount * ops.sqrt(size / (squares + 1e-30)))
    for variable in variables:
        variable.assign(ops.reshape(variable * factor, variable.shape))


def _is_sum(node: Node | None) -> bool:
    return node is not None and type(node.op).__name__ == "Add"


def _is_shortcut(conv: Node) -> bool:
    """Whether a convolution before an `Add` is a projection: the other branch starts from its input too."""
    return any(user is not conv and not _is_sum(user) for user in conv.inputs[0].users)
