"""The form of a model that the converters see."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.graph import Graph, Node
from zoo.graph.folding import fold
from zoo.graph.grouped import GroupConv
from zoo.graph.lowering import Lowering


class NativeGroupConv(GroupConv):
    """One grouped `Conv2D` operation, which both converters understand."""

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        return tf.nn.conv2d(
            self.shuffled(inputs), kernel, self.strides, self.padding.upper(), dilations=self.dilation_rate
        )


class RowRescaling(keras.layers.Rescaling):
    """Rescales whole rows of pixels. Broadcasting over three channels at a time is much slower."""

    def call(self, inputs: Any) -> Any:
        _, height, width, channels = inputs.shape
        scale, offset = (
            np.broadcast_to(v, (width, channels)).astype("float32").ravel() for v in (self.scale, self.offset)
        )
        rows = tf.reshape(inputs, (-1, height, width * channels))
        return tf.reshape(rows * scale + offset, (-1, height, width, channels))


def inference_function(model: keras.Model, batch: int | None) -> tuple[Any, tf.TensorSpec, keras.Model]:
    """A TensorFlow function that computes `model` with real grouped convolutions, its input, and its layers."""

    def visit(node: Node, inputs: list[Any]) -> Any:
        op = node.op
        if type(op) is keras.layers.Rescaling and len(node.shape) == 4 and 1 in (np.ndim(op.scale), np.ndim(op.offset)):
            return RowRescaling(op.scale, op.offset, name=node.name)(inputs[0])
        return node.call(inputs)

    lowered = Graph(Lowering(fold(model), NativeGroupConv, share_opaque=True).model).rebuild(visit)
    spec = tf.TensorSpec((batch, *lowered.input_shape[1:]), tf.float32, name="image")
    return (
        tf.function(lambda image: lowered(image, training=False), input_signature=[spec], autograph=False),
        spec,
        lowered,
    )
