"""The pieces that every architecture is made of."""

from typing import Any

import keras
import numpy as np
from keras import layers

from zoo_layers import FLGC, BatchNorm

Tensor = Any

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_STD = np.array([0.229, 0.224, 0.225])
_CEILINGS = {"relu": None, "relu6": 6.0}


def photo_input(size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """An input for RGB in 0–255, and the normalised tensor."""
    photo = keras.Input((*size, 3), name="photo")
    scale, offset = 1 / (255 * _IMAGENET_STD), -_IMAGENET_MEAN / _IMAGENET_STD
    return photo, layers.Rescaling(scale.tolist(), offset.tolist(), name="normalise")(photo)


def conv(x: Tensor, name: str, filters: int | None, kernel: int = 1, stride: int = 1, groups: int = 1) -> Tensor:
    """A convolution without a bias. `filters=None` is depthwise; `groups` above 1 is FLGC."""
    padding = "same"
    # The teachers pad both sides at stride 2, and Keras's "same" does not. And on a map smaller than the
    # kernel, oneDNN's gradient of "same" is a hundred times slower on AVX2 processors.
    if kernel > 1 and (stride > 1 or (filters and min(x.shape[1:3]) < kernel)):
        x, padding = layers.ZeroPadding2D(kernel // 2, name=f"{name}_pad")(x), "valid"
    settings: dict[str, Any] = {"strides": stride, "padding": padding, "use_bias": False, "name": name}
    if filters is None:
        return layers.DepthwiseConv2D(kernel, **settings)(x)
    if groups > 1:
        return FLGC(filters, kernel, groups=groups, **settings)(x)
    return layers.Conv2D(filters, kernel, **settings)(x)


def normalised(x: Tensor, name: str, activation: str | None) -> Tensor:
    """Normalisation, and then "relu", "relu6" or nothing."""
    x = BatchNorm(epsilon=1e-5, momentum=0.9, name=f"{name}_bn")(x)
    return layers.ReLU(_CEILINGS[activation], name=f"{name}_relu")(x) if activation else x


def conv_unit(
    x: Tensor,
    name: str,
    filters: int | None,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    activation: str | None = "relu6",
) -> Tensor:
    """Convolution, normalisation and activation."""
    return normalised(conv(x, name, filters, kernel, stride, groups), name, activation)


def residual(shortcut: Tensor, branch: Tensor, name: str) -> Tensor:
    """The end of a ResNet block: the sum, and a ReLU."""
    return layers.ReLU(name=f"{name}_relu")(layers.Add(name=f"{name}_add")([shortcut, branch]))
