"""CondenseNet (Huang et al., CVPR 2018), with FLGC in place of its condensed convolutions."""

import keras
import numpy as np
from keras import layers

from zoo_layers import FLGC

from .blocks import Tensor, conv, conv_unit, normalised, photo_input

# layers, growth
_STAGES = [(4, 8), (6, 16), (8, 32), (10, 64), (8, 128)]
_SMALL_IMAGE_STAGES = [(14, 8), (14, 16), (14, 32)]
_BOTTLENECK = 4


def backbone(size: tuple[int, int], groups: int = 4, small_images: bool = False) -> keras.Model:
    """The network up to its last feature map. `small_images` gives CondenseNet-86, for 32 px."""
    photo, x = photo_input(size)
    x = conv(x, "stem", 16, 3, stride=1 if small_images else 2)
    for stage, (count, growth) in enumerate(_SMALL_IMAGE_STAGES if small_images else _STAGES):
        if stage:
            x = layers.AveragePooling2D(2, name=f"stage{stage}_pool")(x)
        for index in range(count):
            name = f"block{stage}_{index}"
            y = normalised(x, f"{name}_input", "relu")
            y = conv_unit(y, f"{name}_condense", _BOTTLENECK * growth, groups=groups, activation="relu")
            x = layers.Concatenate(name=f"{name}_concat")([x, _fixed_groups(y, f"{name}_grow", growth, groups)])
    return keras.Model(photo, normalised(x, "features", "relu"))


def _fixed_groups(x: Tensor, name: str, filters: int, groups: int) -> Tensor:
    """A grouped 3×3 convolution. It is an FLGC layer so that export can fold the order of its channels."""
    layer = FLGC(filters, 3, groups=groups, learn_groups=False, padding="same", use_bias=False, name=name)
    y = layer(x)
    layer.set_groups(np.arange(x.shape[-1]) % groups, np.arange(filters) // (filters // groups))
    return y
