"""The non-local block (Wang, Girshick, Gupta and He, CVPR 2018)."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from .versioning import Versioned

Tensor = Any


@keras.saving.register_keras_serializable("zoo")
class NonLocal(Versioned):
    """Adds to each position of a feature map what it attends to in the whole map. It starts as the identity.

    >>> NonLocal()(ops.ones((1, 8, 4, 16))).shape[-1]
    16

    Args:
        reduction: how many times fewer channels the queries, keys and values have than the input.
        pool: the side of the max pooling before keys and values. The attention table shrinks by its square.
    """

    def __init__(self, reduction: int = 2, pool: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if min(reduction, pool) < 1:
            raise ValueError(f"Expected reduction and pool of at least 1. Received {reduction} and {pool}.")
        self.reduction, self.pool = reduction, pool
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, input_shape: Sequence[int]) -> None:
        channels = input_shape[-1]
        self.width = max(1, channels // self.reduction)
        self.query_kernel, self.key_kernel, self.value_kernel = (
            self.add_weight(name=f"{name}_kernel", shape=(channels, self.width)) for name in ("query", "key", "value")
        )
        self.output_kernel = self.add_weight(name="output_kernel", shape=(self.width, channels))
        self.gamma = self.add_weight(name="gamma", shape=(channels,), initializer="zeros")

    def call(self, inputs: Tensor) -> Tensor:
        pooled = ops.max_pool(inputs, self.pool, padding="same", data_format="channels_last")
        rows, sources = (ops.reshape(x, (ops.shape(x)[0], -1, x.shape[-1])) for x in (inputs, pooled))
        keys = ops.matmul(sources, self.key_kernel * self.width**-0.5)
        attention = ops.softmax(ops.matmul(ops.matmul(rows, self.query_kernel), ops.transpose(keys, (0, 2, 1))))
        mixed = ops.matmul(attention, ops.matmul(sources, self.value_kernel))
        return inputs + ops.reshape(ops.matmul(mixed, self.output_kernel * self.gamma), ops.shape(inputs))

    def compute_output_shape(self, input_shape: Sequence[int]) -> Sequence[int]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reduction": self.reduction, "pool": self.pool}

    def madds(self, input_shape: Sequence[int]) -> int:
        """The multiply-adds for one feature map."""
        _, height, width, channels = input_shape
        positions, sources = height * width, math.ceil(height / self.pool) * math.ceil(width / self.pool)
        return 2 * self.width * (channels * (positions + sources) + positions * sources)
