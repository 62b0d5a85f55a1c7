"""The five-convolution network of Feng et al. (Electronics Optics & Control, 2021)."""

from collections.abc import Sequence

import keras
from keras import layers

from .blocks import conv_unit, photo_input


def backbone(size: tuple[int, int], widths: Sequence[int] = (32, 64, 128, 256, 512)) -> keras.Model:
    """The network up to its last feature map. Structured sparsity leaves it narrower `widths`."""
    photo, x = photo_input(size)
    for number, filters in enumerate(widths, 1):
        kernel, stride = (5, 2) if number == 1 else (3, 1)
        x = conv_unit(x, f"conv{number}", filters, kernel, stride, activation=None)
        # Pooling before the activation gives the same result as after it, with a quarter of the values.
        if number < len(widths):
            x = layers.MaxPooling2D(name=f"conv{number}_pool")(x)
        x = layers.ReLU(name=f"conv{number}_relu")(x)
    return keras.Model(photo, x)
