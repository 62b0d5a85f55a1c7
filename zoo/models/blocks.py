"""The pieces that every architecture is made of."""

from typing import Any

import keras
import numpy as np
from keras import layers

from zoo_layers import FLGC, BatchNorm

Tensor = Any

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_STD = np.array([0.229, 0.224, 0.225])


def photo_input(size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """An input for RGB in 0–255, and the normalised tensor."""
    photo = keras.Input((*size, 3), name="photo")
    scale, offset = 1 / (255 * _IMAGENET_STD), -_IMAGENET_MEAN / _IMAGENET_STD
    return photo, layers.Rescaling(scale.tolist(), offset.tolist(), name="normalise")(photo)


def conv_unit(
    x: Tensor,
    name: str,
    filters: int | None,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    relu6: bool = True,
) -> Tensor:
    """Convolution, normalisation and activation. `filters=None` is depthwise; `groups` above 1 is FLGC."""
    padding = "same"
    # The teachers pad both sides at stride 2, and Keras's "same" does not. And on a map smaller than the
    # kernel, oneDNN's gradient of "same" is a hundred times slower on AVX2 processors.
    if kernel > 1 and (stride > 1 or (filters and min(x.shape[1:3]) < kernel)):
        x, padding = layers.ZeroPadding2D(kernel // 2, name=f"{name}_pad")(x), "valid"
    settings: dict[str, Any] = {"strides": stride, "padding": padding, "use_bias": False, "name": name}
    if filters is None:
        x = layers.DepthwiseConv2D(kernel, **settings)(x)
    elif groups > 1:
        x = FLGC(filters, kernel, groups=groups, **settings)(x)
    else:
        x = layers.Conv2D(filters, kernel, **settings)(x)
    x = BatchNorm(epsilon=1e-5, momentum=0.9, name=f"{name}_bn")(x)
    return layers.ReLU(6.0, name=f"{name}_relu")(x) if relu6 else x
