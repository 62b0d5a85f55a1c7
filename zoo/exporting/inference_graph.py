"""The form of a model that the converters see."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.graph import Graph, Node
from zoo.graph.folding import fold
from zoo.graph.lowering import Lowering

from .interleaved import lower_interleaved
from .native import NativeGroupConv, RowRescaling


def inference_function(model: keras.Model, batch: int | None) -> tuple[Any, tf.TensorSpec, keras.Model]:
    """A TensorFlow function that computes `model` with real grouped convolutions, its input, and its layers."""

    def visit(node: Node, inputs: list[Any]) -> Any:
        op = node.op
        if type(op) is keras.layers.Rescaling and len(node.shape) == 4 and 1 in (np.ndim(op.scale), np.ndim(op.offset)):
            return RowRescaling(op.scale, op.offset, name=node.name)(inputs[0])
        return node.call(inputs)

    lowered = Graph(lower_interleaved(Lowering(fold(model), NativeGroupConv, share_opaque=True).model)).rebuild(visit)
    spec = tf.TensorSpec((batch, *lowered.input_shape[1:]), tf.float32, name="image")
    return (
        tf.function(lambda image: lowered(image, training=False), input_signature=[spec], autograph=False),
        spec,
        lowered,
    )
