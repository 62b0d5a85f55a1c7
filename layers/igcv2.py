"""Interleaved group convolutions (Xie, Wang, Zhang, Lai, Hong and Qi, CVPR 2018)."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from .versioning import Versioned

Tensor = Any

# Up to this width a CPU trains one dense product faster than its factors and their shuffles.
_WIDEST_MERGED = 256


def group_sizes(width: int, factors: int = 3, taps: int = 9, spatial: int | None = None) -> tuple[int, ...]:
    """The channels a group in each of `factors` complementary factors, for the fewest parameters.

    The sizes multiply to `width`. The first factor has `taps` positions, and `spatial` fixes its size.

    >>> group_sizes(64), group_sizes(1024), group_sizes(1024, spatial=1)
    ((1, 8, 8), (2, 16, 32), (1, 32, 32))
    """
    if factors < 2 or width < 1:
        raise ValueError(f"Expected at least 2 factors and a positive width. Received {factors} and {width}.")

    def choices(width: int) -> list[tuple[int, ...]]:
        firsts = (size for size in ([spatial] if spatial else range(1, width + 1)) if width % size == 0)
        return [(first, *rest) for first in firsts for rest in _products(width // first, factors - 1)]

    if found := choices(width):
        return min(found, key=lambda sizes: taps * sizes[0] + sum(sizes[1:]))
    smallest = (spatial or 1) * 2 ** (factors - 1)
    sides = (range(width - 1, smallest - 1, -1), itertools.count(max(width + 1, smallest)))
    nearest = [str(other) for side in sides for other in itertools.islice(filter(choices, side), 1)]
    raise ValueError(
        f"Expected a width that splits into {factors} complementary factors. "
        f"Received {width}; the nearest that work: {' and '.join(nearest)}."
    )


def _products(number: int, count: int, least: int = 2) -> Iterator[tuple[int, ...]]:
    """Every ascending way to write `number` as a product of `count` integers from `least` up."""
    if count == 1:
        yield from [(number,)] if number >= least else []
        return
    for first in range(least, math.isqrt(number) + 1):
        if number % first == 0:
            yield from ((first, *rest) for rest in _products(number // first, count - 1, first))


@keras.saving.register_keras_serializable("zoo")
class IGCV2(Versioned):
    """A dense convolution's stand-in: a spatial factor, then grouped 1×1 factors with shuffles between.

    The factors are complementary: exactly one path joins each input channel to each filter.

    >>> layer = IGCV2(64, 3, factors=3)
    >>> layer(np.zeros((1, 8, 8, 16), "float32")).shape[-1]
    64
    >>> layer.channel_sizes, layer.filter_sizes
    ((1, 4, 4), (1, 8, 8))

    Args:
        filters, kernel_size, strides, padding, activation, use_bias: as in `keras.layers.Conv2D`.
        factors: how many there are, the spatial one included.
        channel_wise: the spatial factor sees one channel at a time, which is what runs fast.
            `False` lets `group_sizes` choose its size too.
    """

    data_format = "channels_last"

    def __init__(
        self,
        filters: int,
        kernel_size: int = 3,
        *,
        factors: int = 3,
        channel_wise: bool = True,
        strides: int = 1,
        padding: str = "valid",
        activation: Any = None,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if padding not in ("valid", "same"):
            raise ValueError(f"Expected padding 'valid' or 'same'. Received {padding!r}.")
        if not all(isinstance(value, int) and value > 0 for value in (kernel_size, strides)):
            raise ValueError(f"Expected one positive kernel_size and stride. Received {kernel_size} and {strides}.")
        self.filters, self.kernel_size, self.factors, self.channel_wise = filters, kernel_size, factors, channel_wise
        self.strides, self.padding, self.use_bias = strides, padding, use_bias
        self.activation = keras.activations.get(activation)
        self.filter_sizes = group_sizes(filters, factors, kernel_size**2, 1 if channel_wise else None)
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, input_shape: Sequence[int]) -> None:
        channels = input_shape[-1]
        # The spatial factor keeps the width, so its groups have to suit both sides.
        spatial = math.gcd(self.filter_sizes[0], group_sizes(channels, self.factors, self.kernel_size**2)[0])
        self.channel_sizes = group_sizes(channels, self.factors, spatial=spatial)
        self.filter_sizes = group_sizes(self.filters, self.factors, spatial=spatial)
        shapes, width = [], channels
        for index, (reads, writes) in enumerate(zip(self.channel_sizes, self.filter_sizes, strict=True)):
            side, width = 1 if index else self.kernel_size, width // reads * writes
            shapes.append((side, side, reads, width))

        def factor(name: str, shape: tuple[int, ...]) -> keras.Variable:
            spread = keras.initializers.RandomNormal(stddev=math.prod(shape[:-1]) ** -0.5)
            return self.add_weight(name=name, shape=shape, initializer=spread)

        # As in Conv2D, the first two weights are the kernel that writes the filters, and their bias.
        self.kernel = factor("kernel", shapes[-1])
        self.bias = self.add_weight(name="bias", shape=(self.filters,), initializer="zeros") if self.use_bias else None
        self._earlier = [factor(f"factor{index}_kernel", shape) for index, shape in enumerate(shapes[:-1])]
        self.input_spec = keras.InputSpec(ndim=4, axes={-1: channels})

    def call(self, inputs: Tensor) -> Tensor:
        channels, spatial = inputs.shape[-1], self.kernels[0]
        if self.channel_sizes[0] == 1:
            outputs = ops.depthwise_conv(inputs, ops.swapaxes(spatial, 2, 3), self.strides, self.padding)
        else:
            outputs = ops.conv(inputs, spatial, self.strides, self.padding)
        if min(channels, self.filters) <= _WIDEST_MERGED:
            outputs = ops.conv(outputs, self.merged_kernel())
        else:
            rows = self._mix(ops.reshape(outputs, (-1, channels)))
            outputs = ops.reshape(rows, (-1, *ops.shape(outputs)[1:3], self.filters))
        return self.activation(outputs + self.bias if self.use_bias else outputs)

    def compute_output_shape(self, input_shape: Sequence[Any]) -> Sequence[Any]:
        lost = self.kernel_size if self.padding == "valid" else 1
        sides = [side and (side - lost) // self.strides + 1 for side in input_shape[1:3]]
        return (input_shape[0], *sides, self.filters)

    def get_config(self) -> dict[str, Any]:
        names = ("filters", "kernel_size", "factors", "channel_wise", "strides", "padding", "use_bias")
        activation = keras.activations.serialize(self.activation)
        return super().get_config() | {name: getattr(self, name) for name in names} | {"activation": activation}

    @property
    def kernels(self) -> list[keras.Variable]:
        """The factors in running order, each as the kernel of a grouped convolution."""
        return [*self._earlier, self.kernel]

    @property
    def permutations(self) -> list[np.ndarray]:
        """For each 1×1 factor, the order in which it reads the channels of the factor before it."""
        return [np.arange(math.prod(swap)).reshape(swap).swapaxes(1, 2).ravel() for swap in self._swaps()]

    def merged_kernel(self) -> Tensor:
        """The product of the 1×1 factors, as the kernel of one dense convolution."""
        return self._mix(ops.eye(math.prod(self.channel_sizes), dtype=self.compute_dtype))[None, None]

    def _swaps(self) -> list[tuple[int, int, int]]:
        """Each permutation, as a shape of the channels whose last two axes change places.

        A channel's number has one digit for each factor. A factor mixes the last digit, and the
        permutation before it brings there one that no factor has mixed yet.
        """
        widths = [kernel.shape[-1] for kernel in self.kernels]
        spatial, first, *later = self.channel_sizes
        rotations = [(1, size, width // size) for size, width in zip(later, widths[1:], strict=False)]
        return [(widths[0] // (first * spatial), first, spatial), *rotations]

    def _mix(self, rows: Tensor) -> Tensor:
        for kernel, swap in zip(self.kernels[1:], self._swaps(), strict=True):
            reads, width = kernel.shape[2:]
            groups = rows.shape[-1] // reads
            blocks = ops.reshape(ops.swapaxes(ops.reshape(rows, (-1, *swap)), 2, 3), (-1, groups, reads))
            rows = ops.reshape(
                ops.einsum("ngi,igo->ngo", blocks, ops.reshape(kernel, (reads, groups, -1))), (-1, width)
            )
        return rows
