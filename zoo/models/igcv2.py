"""A reconstruction of the IGCV2 networks (Xie et al., CVPR 2018), whose exact layers were not published."""

import keras

from zoo_layers import IGCV2

from .blocks import Tensor, conv_unit, normalised, photo_input, residual

# width, pairs of blocks, stride. Square widths give the two 1×1 factors groups of one size.
_STAGES = [(144, 1, 2), (256, 2, 2), (576, 4, 2), (1024, 2, 2)]
_SMALL_IMAGE_STAGES = [(64, 3, 1), (144, 3, 2), (256, 3, 2)]


def backbone(size: tuple[int, int], small_images: bool = False) -> keras.Model:
    """The network up to its last feature map. `small_images` gives the 32 px form, of depth 20."""
    photo, x = photo_input(size)
    x = conv_unit(x, "stem", 64, 3, stride=1 if small_images else 2, activation="relu")
    for stage, (width, pairs, stride) in enumerate(_SMALL_IMAGE_STAGES if small_images else _STAGES):
        for pair in range(pairs):
            name, step = f"block{stage}_{pair}", 1 if pair else stride
            y = _block(_block(x, f"{name}_first", width, step, "relu"), f"{name}_second", width)
            x = residual(_block(x, f"{name}_shortcut", width, step) if step > 1 else x, y, name)
    return keras.Model(photo, x)


def _block(x: Tensor, name: str, width: int, stride: int = 1, activation: str | None = None) -> Tensor:
    return normalised(IGCV2(width, strides=stride, padding="same", use_bias=False, name=name)(x), name, activation)
