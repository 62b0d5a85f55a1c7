"""Layers in the form of the TensorFlow operations that the converters handle best."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.graph.grouped import GroupConv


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
