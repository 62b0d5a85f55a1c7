"""A part of a zoo model as a pure JAX function of its weights."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from keras import layers

from zoo.graph import Graph, Node

Array = Any
Weights = dict[str, dict[str, Array]]
"""By the name of the layer, and then of the weight."""

_MOMENTUM = 0.97


@dataclass(frozen=True)
class Part:
    """The nodes that lead from `given` to `wanted`. Equal parts share their compiled code, whatever their groups."""

    graph: Graph = field(compare=False)
    given: tuple[str, ...]
    wanted: tuple[str, ...]
    shapes: tuple[tuple[str, tuple[int, ...]], ...]

    @classmethod
    def of(cls, graph: Graph, given: list[str], wanted: list[str]) -> "Part":
        shapes = [(node.name, node.shape[1:]) for node in graph.between(given, wanted)]
        return cls(graph, tuple(given), tuple(wanted), tuple(shapes))

    @property
    def nodes(self) -> list[Node]:
        return [self.graph.nodes[name] for name, _ in self.shapes]

    def weights(self) -> Weights:
        """Copies of the layers' own, without the logits of groups."""
        return {
            node.name: {weight.name: weight.numpy() for weight in node.op.weights if "_logits" not in weight.name}
            for node in self.nodes
            if node.op.weights
        }

    def run(
        self, weights: Weights, tensors: dict[str, Array], half: str, training: bool = False
    ) -> tuple[dict[str, Array], Weights]:
        """The wanted tensors, and in training the new statistics. An accelerator computes in the type `half`."""
        dtype = "float32" if jax.default_backend() == "cpu" else half
        tensors, statistics = {name: tensors[name].astype(dtype) for name in self.given}, {}
        for node in self.nodes:
            inputs = [tensors[source.name] for source in node.inputs]
            if isinstance(node.op, layers.BatchNormalization):
                output, statistics[node.name] = _normalised(node.op, weights[node.name], inputs[0], training)
            else:
                output = _output(node.op, weights.get(node.name, {}), inputs)
            tensors[node.name] = output.astype(dtype)
        return {name: tensors[name] for name in self.wanted}, statistics


def _output(layer: Any, weights: dict[str, Array], inputs: list[Array]) -> Array:
    x = inputs[0]
    match layer:
        case layers.DepthwiseConv2D(kernel_size=(3, 3)):
            return _depthwise(x, weights["kernel"], layer.strides[0], layer.padding == "same")
        case layers.Conv2D(kernel_size=(1, 1), strides=(1, 1)):
            return x @ weights["kernel"][0, 0].astype(x.dtype)
        case layers.Conv2D():
            kernel, axes = weights["kernel"].astype(x.dtype), ("NHWC", "HWIO", "NHWC")
            return jax.lax.conv_general_dilated(x, kernel, layer.strides, layer.padding, dimension_numbers=axes)
        case layers.Dense():
            return x.astype("float32") @ weights["kernel"] + weights["bias"]
        case layers.ReLU(max_value=6):
            return jax.nn.relu6(x)
        case layers.Add():
            return x + inputs[1]
        case layers.ZeroPadding2D():
            return jnp.pad(x, [(0, 0), *layer.padding, (0, 0)])
        case layers.Rescaling():
            return x * jnp.array(layer.scale) + jnp.array(layer.offset)
        case layers.GlobalAveragePooling2D():
            return x.mean((1, 2), "float32")
    raise SystemExit(f"this recipe cannot run the layer {layer.name}: it knows those of MobileNetV2")


def _depthwise(x: Array, kernel: Array, stride: int, padded: bool) -> Array:
    """As nine shifted products, which compile much sooner than cuDNN's kernels and run about as fast."""
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]) if padded else x
    (count, height, width, channels), strides = x.shape, (1, stride, stride, 1)
    return sum(
        jax.lax.slice(x, (0, i, j, 0), (count, height - 2 + i, width - 2 + j, channels), strides).astype("float32")
        * kernel[i, j, :, 0]
        for i, j in np.ndindex(3, 3)
    )


def _normalised(layer: Any, weights: dict[str, Array], x: Array, training: bool) -> tuple[Array, dict[str, Array]]:
    x, mean, variance = x.astype("float32"), weights["moving_mean"], weights["moving_variance"]
    if training:
        mean = x.mean((0, 1, 2))
        variance = jnp.maximum(jnp.square(x).mean((0, 1, 2)) - jnp.square(mean), 0)
    scale = weights["gamma"] * jax.lax.rsqrt(variance + layer.epsilon)
    moments = {"moving_mean": mean, "moving_variance": variance}
    moved = {name: _MOMENTUM * weights[name] + (1 - _MOMENTUM) * moment for name, moment in moments.items()}
    return x * scale + (weights["beta"] - mean * scale), moved
