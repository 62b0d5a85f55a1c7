"""ResNet50-FLGC (Wang et al., CVPR 2019): separable bottlenecks in which every 1×1 convolution is grouped."""

from collections.abc import Sequence

import keras
from keras import layers

from .blocks import conv_unit, photo_input, residual

_BLOCKS = (3, 4, 6, 3)
_EXPANSION = 4


def backbone(
    size: tuple[int, int], groups: int, widths: Sequence[int] = (64, 128, 256, 512), small_images: bool = False
) -> keras.Model:
    """The network up to its last feature map. `small_images` gives the 32 px form, with a stem of stride 1."""
    photo, x = photo_input(size)
    if small_images:
        x = conv_unit(x, "stem", 32, 3, activation="relu")
    else:
        x = conv_unit(x, "stem", 64, 7, stride=4, activation=None)
        x = layers.ReLU(name="stem_relu")(layers.MaxPooling2D(3, 2, "same", name="stem_pool")(x))
    for stage, (width, blocks) in enumerate(zip(widths, _BLOCKS, strict=True)):
        for block in range(blocks):
            name, stride = f"block{stage}_{block}", 2 if stage and not block else 1
            y = conv_unit(x, f"{name}_reduce", width, groups=groups, activation="relu")
            y = conv_unit(y, f"{name}_depthwise", None, 3, stride, activation=None)
            y = conv_unit(y, f"{name}_mix", width, groups=groups, activation="relu")
            y = conv_unit(y, f"{name}_expand", width * _EXPANSION, groups=groups, activation=None)
            if stride > 1:
                x = layers.AveragePooling2D(2, padding="same", name=f"{name}_shortcut_pool")(x)
            if not block:
                x = conv_unit(x, f"{name}_shortcut", width * _EXPANSION, groups=groups, activation=None)
            x = residual(x, y, name)
    return keras.Model(photo, x)
