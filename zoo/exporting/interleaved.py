"""Lowering IGCV2 layers: as shuffled factors or as their merged product, whichever LiteRT runs faster here.

Small groups leave most of a vector unit idle, so up to some width the dense product wins. That width
depends on the processor and on the size of the map.
"""

import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers

from zoo.graph import Graph, Node, Tensor
from zoo.graph.grouped import Reorder
from zoo_layers import IGCV2

from .converter import convert
from .native import NativeGroupConv

_ROUNDS = 25
_timed: dict[tuple[Any, ...], tuple[float, float]] = {}


def lower_interleaved(model: keras.Model) -> keras.Model:
    """A model that computes the same without IGCV2 layers."""
    graph = Graph(model)
    times = time_forms(graph)

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        if node not in times:
            return node.call(inputs)
        shuffled, merged = times[node]
        return _pointwise(node, _spatial(node, inputs[0]), merged < shuffled)

    return graph.rebuild(visit) if times else model


def time_forms(graph: Graph) -> dict[Node, tuple[float, float]]:
    """For each IGCV2 layer, the seconds of its 1×1 factors when shuffled and when merged. A shape is timed once."""
    nodes = [node for node in graph.nodes.values() if type(node.op) is IGCV2]
    shapes = {node: (node.shape[1:], node.op.channel_sizes, node.op.filter_sizes) for node in nodes}
    if new := {shape: node for node, shape in shapes.items() if shape not in _timed}:
        forms = []
        for node in new.values():
            start = keras.Input((*node.shape[1:3], node.inputs[0].shape[-1]))
            forms += [keras.Model(start, _pointwise(node, start, merged)) for merged in (False, True)]
        _timed.update(zip(new, map(tuple, _seconds(forms).reshape(-1, 2)), strict=True))
    return {node: _timed[shape] for node, shape in shapes.items()}


def _seconds(models: list[keras.Model]) -> np.ndarray:
    """The least time of each, turn about. They share one file, because starting the converter takes seconds."""
    inputs = {f"form{index}": np.ones((1, *model.input_shape[1:]), "float32") for index, model in enumerate(models)}
    signatures = {
        name: tf.function(lambda x, model=model: model(x), autograph=False).get_concrete_function(
            tf.TensorSpec(x.shape)
        )
        for (name, x), model in zip(inputs.items(), models, strict=True)
    }
    content = convert(signatures, [variable for model in models for variable in model.variables])
    interpreter = Interpreter(model_content=content, num_threads=1)
    runners = {name: interpreter.get_signature_runner(name) for name in inputs}
    times = np.empty((_ROUNDS, len(models)))
    for row in times:
        for index, (name, x) in enumerate(inputs.items()):
            start = time.perf_counter()
            runners[name](x=x)
            row[index] = time.perf_counter() - start
    return times.min(axis=0)


def _spatial(node: Node, x: Tensor) -> Tensor:
    op, kernel = node.op, node.op.kernels[0].numpy()
    settings = {"strides": op.strides, "padding": op.padding, "use_bias": False, "name": f"{node.name}_spatial"}
    reads, width = kernel.shape[2:]
    if reads == 1:
        return _call(layers.DepthwiseConv2D(op.kernel_size, **settings), x, [kernel.swapaxes(2, 3)])
    return _call(NativeGroupConv(width, op.kernel_size, groups=width // reads, **settings), x, [kernel])


def _pointwise(node: Node, x: Tensor, merged: bool) -> Tensor:
    op = node.op
    kernels = [np.asarray(op.merged_kernel(), "float32")] if merged else [kernel.numpy() for kernel in op.kernels[1:]]
    if not merged and op.channel_sizes[0] > 1:
        x = Reorder(op.permutations[0], name=f"{node.name}_gather")(x)
    for index, kernel in enumerate(kernels):
        reads, width = kernel.shape[2:]
        settings = {"groups": x.shape[-1] // reads, "shuffle": reads if index else 1}
        if index < len(kernels) - 1:
            layer = NativeGroupConv(width, 1, use_bias=False, name=f"{node.name}_factor{index + 1}", **settings)
        else:
            layer = NativeGroupConv(
                width, 1, use_bias=op.use_bias, activation=op.activation, name=node.name, **settings
            )
        x = _call(layer, x, [kernel, op.bias.numpy()] if layer.use_bias else [kernel])
    return x


def _call(layer: keras.layers.Layer, x: Tensor, weights: list[np.ndarray]) -> Tensor:
    output = layer(x)
    layer.set_weights(weights)
    return output
