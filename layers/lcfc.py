"""The learned feature compressor of Shu and Zhao: an encoder, a quantiser and a decoder."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from .normalization import BatchNorm
from .versioning import Versioned

Tensor = Any
Shape = Sequence[Any]


class _TwoUnits(Versioned):
    """Two convolutions, each with its normalisation, and a ReLU between them."""

    def __init__(self, channels: int, stride: int, leaky: bool, hidden: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if channels < 1 or not 1 <= stride <= 3:
            raise ValueError(f"Expected at least 1 channel and a stride of 1 to 3. Received {channels} and {stride}.")
        self.channels, self.stride, self.leaky, self.hidden = channels, stride, leaky, hidden
        self.input_spec = keras.InputSpec(ndim=4)

    def _build_units(self, shape: Shape, first: layers.Layer, second: layers.Layer) -> None:
        self.first, self.second = first, second
        self.first_norm, self.second_norm = (
            BatchNorm(momentum=0.9, epsilon=1e-5, dtype=self.dtype_policy) for _ in range(2)
        )
        for layer in (self.first, self.first_norm, self.second, self.second_norm):
            layer.build(shape)
            shape = layer.compute_output_shape(shape)
        if self.leaky:
            self.leak = self.add_weight(name="leak", shape=(first.filters,), initializer="ones")

    def _conv(self, filters: int, kernel: int = 1, stride: int = 1, kind: type = layers.Conv2D) -> layers.Layer:
        return kind(
            filters, kernel, stride, "same", data_format="channels_last", use_bias=False, dtype=self.dtype_policy
        )

    def _units(self, inputs: Tensor, training: bool | None) -> Tensor:
        hidden = self.first_norm(self.first(inputs), training=training)
        hidden = ops.relu(hidden) - ops.relu(-hidden) * self.leak if self.leaky else ops.relu(hidden)
        return self.second_norm(self.second(hidden), training=training)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "channels": self.channels,
            "stride": self.stride,
            "leaky": self.leaky,
            "hidden": self.hidden,
        }


@keras.saving.register_keras_serializable("zoo")
class LCFCEncoder(_TwoUnits):
    """A 3×3 convolution at `stride`, and a 1×1 down to `channels` values between 0 and 1.

    >>> tuple(LCFCEncoder(4, stride=2)(ops.ones((1, 7, 7, 16))).shape)
    (1, 4, 4, 4)

    Args:
        leaky: the ReLU between the two has a learned slope below zero, which starts at 1.
        hidden: the channels between the two. By default those of the features, as in the paper.
    """

    def __init__(
        self, channels: int, stride: int = 1, leaky: bool = False, hidden: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(channels, stride, leaky, hidden, **kwargs)

    def build(self, input_shape: Shape) -> None:
        self._build_units(
            input_shape, self._conv(self.hidden or input_shape[-1], 3, self.stride), self._conv(self.channels)
        )

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        return ops.sigmoid(self._units(inputs, training))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], *(side and -(-side // self.stride) for side in input_shape[1:3]), self.channels)


@keras.saving.register_keras_serializable("zoo")
class LCFCDecoder(_TwoUnits):
    """A 1×1 convolution up to `channels`, and a transposed 3×3 at `stride`.

    >>> tuple(LCFCDecoder(16, stride=2, size=(7, 7))(ops.ones((1, 4, 4, 4))).shape)
    (1, 7, 7, 16)

    Args:
        size: the height and width of the encoder's input, where the stride does not divide them.
        relu: end with a ReLU, as the paper does. It suits only features that are never negative.
        leaky, hidden: as in `LCFCEncoder`.
    """

    def __init__(
        self,
        channels: int,
        stride: int = 1,
        size: Sequence[int] | None = None,
        relu: bool = False,
        leaky: bool = False,
        hidden: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(channels, stride, leaky, hidden, **kwargs)
        self.size, self.relu = size and tuple(size), relu

    def build(self, input_shape: Shape) -> None:
        spatial = self._conv(self.channels, 3, self.stride, layers.Conv2DTranspose)
        self._build_units(input_shape, self._conv(self.hidden or self.channels), spatial)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        outputs = self._units(inputs, training)
        if self.size:
            outputs = outputs[:, : self.size[0], : self.size[1]]
        return ops.relu(outputs) if self.relu else outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        size = self.size or [side and side * self.stride for side in input_shape[1:3]]
        return (input_shape[0], *size, self.channels)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size, "relu": self.relu}


@keras.saving.register_keras_serializable("zoo")
class Quantizer(Versioned):
    """Rounds each example to 2^`bits` even levels between its own least and greatest value. Gradients pass through.

    >>> [float(value) for value in Quantizer(bits=1)(ops.array([[0.0, 1.0, 3.0, 4.0]]))[0]]
    [0.0, 0.0, 4.0, 4.0]
    """

    def __init__(self, bits: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 1 <= bits <= 8:
            raise ValueError(f"Expected 1 to 8 bits. Received {bits}.")
        self.bits = bits

    def call(self, inputs: Tensor) -> Tensor:
        return quantize(inputs, 2**self.bits - 1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bits": self.bits}


def quantize(inputs: Tensor, steps: Tensor) -> Tensor:
    """What `Quantizer` computes, with that many `steps` from the least value to the greatest."""
    axes = tuple(range(1, len(inputs.shape)))
    low = ops.min(inputs, axes, keepdims=True)
    step = (ops.max(inputs, axes, keepdims=True) - low) / steps
    rounded = low + step * ops.round(ops.divide_no_nan(inputs - low, step))
    return inputs + ops.stop_gradient(rounded - inputs)
