"""One view of every layer that makes new channels from old: dense, plain, grouped, FLGC or separable."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from keras import layers, ops

from zoo.graph import Node, Tensor, remake
from zoo_layers import FLGC
from zoo_layers.flgc import equal_sizes


def is_mixer(node: Node) -> bool:
    kinds = (layers.Dense, layers.Conv2D, layers.SeparableConv2D, FLGC)
    return (
        type(node.op) in kinds
        and getattr(node.op, "data_format", "channels_last") == "channels_last"
        and getattr(node.op, "depth_multiplier", 1) == 1
    )


@dataclass(frozen=True)
class Mixer:
    node: Node
    kernel: np.ndarray
    """(..., channels, filters), zero outside the groups. Of a separable layer, the pointwise kernel."""
    bias: np.ndarray
    channel_groups: np.ndarray
    filter_groups: np.ndarray

    @classmethod
    def of(cls, node: Node) -> Self:
        op, channels, filters = node.op, node.inputs[0].shape[-1], node.shape[-1]
        kernel = (op.pointwise_kernel if type(op) is layers.SeparableConv2D else op.kernel).numpy()
        if type(op) is FLGC:
            reads, writes = op.get_groups()
        else:
            count = channels // kernel.shape[-2]
            reads, writes = (np.arange(width) // (width // count) for width in (channels, filters))
            kernel = np.concatenate([kernel] * count, axis=-2)
        bias = op.bias.numpy() if op.use_bias else np.zeros(filters, "float32")
        return cls(node, kernel * (reads[:, None] == writes), bias, reads, writes)

    @property
    def taps(self) -> np.ndarray:
        """The kernel as (positions, channels, filters)."""
        return self.kernel.reshape(-1, *self.kernel.shape[-2:])

    def mixed_input(self, tensor: Tensor) -> Tensor:
        """What `kernel` is applied to, given the layer's input."""
        op = self.node.op
        if type(op) is not layers.SeparableConv2D:
            return tensor
        return ops.depthwise_conv(tensor, op.depthwise_kernel, op.strides, op.padding, dilation_rate=op.dilation_rate)

    def with_constant_inputs(self, values: np.ndarray) -> Self:
        """Add to the bias what inputs of these values would give, away from any padding."""
        return replace(self, bias=self.bias + values @ self.taps.sum(axis=0))

    def build(self, inputs: list[Tensor], channels: np.ndarray, filters: np.ndarray) -> Tensor:
        """Call a new layer that has only these channels and filters."""
        node, kind = self.node, type(self.node.op)
        kernel = self.kernel[..., channels, :][..., filters]
        bias = [self.bias[filters]] if node.op.use_bias or self.bias[filters].any() else []
        changes = {"units" if kind is layers.Dense else "filters": len(filters), "use_bias": bool(bias)}
        if kind is layers.SeparableConv2D:
            return remake(node, inputs, [node.op.depthwise_kernel.numpy()[:, :, channels], kernel, *bias], **changes)
        reads, writes = self.channel_groups[channels], self.filter_groups[filters]
        if kind is not FLGC and not self.filter_groups.any():
            return remake(node, inputs, [kernel, *bias], **changes)

        live, numbers = np.unique(np.concatenate([reads, writes]), return_inverse=True)
        reads, writes, count = numbers[: len(reads)], numbers[len(reads) :], len(live)
        if count > min(len(reads), len(writes)):  # too narrow for its groups; the zeros stay in the kernel
            reads, writes, count = reads * 0, writes * 0, 1
        equal = all(np.bincount(g, minlength=count).tolist() == equal_sizes(len(g), count) for g in (reads, writes))
        config = node.op.get_config() | changes | {"name": node.name, "groups": count}
        if kind is not FLGC and equal and not (len(reads) % count or len(writes) % count):
            layer = layers.Conv2D.from_config(config)
            output = layer(inputs[0])
            layer.set_weights([sum(np.split(kernel, count, axis=2)), *bias])
            return output
        # A plain grouped convolution cannot have groups of unequal size, and FLGC can.
        config["equal_groups"] = equal and config.get("equal_groups", True)
        layer = FLGC.from_config({"learn_groups": False} | config)
        output = layer(inputs[0])
        layer.set_weights([kernel, *bias, *layer.get_weights()[-2:]])
        layer.set_groups(reads, writes)
        return output
