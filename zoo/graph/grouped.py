"""The two layers of a lowered model: a real grouped convolution and a channel reordering."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo_layers.graph import Tensor


class GroupConv(keras.layers.Conv2D):
    """A grouped convolution that may shuffle its input first.

    With `shuffle=P` the input comes as P blocks, each of which holds an equal run of channels for
    every group. A 1×1 kernel runs as one batched matrix product, which trains fastest on a CPU.
    """

    def __init__(self, *args: Any, groups: int, shuffle: int = 1, **kwargs: Any) -> None:
        # Conv2D compiles itself with XLA when it knows of groups, which no converter can read.
        super().__init__(*args, **kwargs)
        self.group_count = groups
        self.shuffle = shuffle

    def build(self, input_shape: Sequence[int]) -> None:
        super().build((*input_shape[:-1], input_shape[-1] // self.group_count))
        self.input_spec = None

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        if self.kernel_size != (1, 1) or self.strides != (1, 1):
            return super().convolution_op(self.shuffled(inputs), kernel)
        groups, width = self.group_count, kernel.shape[2]
        blocks = ops.reshape(inputs, (-1, self.shuffle, groups, width // self.shuffle))
        rows = ops.reshape(ops.transpose(blocks, (2, 0, 1, 3)), (groups, -1, width))
        products = ops.matmul(rows, ops.transpose(ops.reshape(kernel, (width, groups, -1)), (1, 0, 2)))
        return ops.reshape(ops.transpose(products, (1, 0, 2)), (-1, *ops.shape(inputs)[1:3], self.filters))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"groups": self.group_count, "shuffle": self.shuffle}

    def shuffled(self, inputs: Tensor) -> Tensor:
        if self.shuffle == 1:
            return inputs
        run = inputs.shape[-1] // (self.shuffle * self.group_count)
        blocks = ops.reshape(inputs, (-1, self.shuffle, self.group_count, run))
        return ops.reshape(ops.transpose(blocks, (0, 2, 1, 3)), (-1, *ops.shape(inputs)[1:]))


class Reorder(keras.layers.Layer):
    """Picks channels by index.

    It gathers whole rows of the transposed tensor, because LiteRT's GATHER on the last axis
    copies one element at a time and costs more than grouping saves.
    """

    def __init__(self, indices: Sequence[int] | np.ndarray, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.indices = np.asarray(indices, "int32")

    def call(self, inputs: Tensor) -> Tensor:
        rows = ops.transpose(ops.reshape(inputs, (-1, inputs.shape[-1])))
        picked = ops.transpose(ops.take(rows, self.indices, axis=0))
        return ops.reshape(picked, (-1, *ops.shape(inputs)[1:-1], len(self.indices)))

    def compute_output_shape(self, input_shape: Sequence[int]) -> Sequence[int]:
        return (*input_shape[:-1], len(self.indices))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"indices": self.indices.tolist()}
