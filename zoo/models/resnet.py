"""Dense ResNet (He et al., CVPR 2016), with a bottleneck's stride in its 3×3 convolution."""

from collections.abc import Sequence

import keras
from keras import layers

from .blocks import conv_unit, photo_input, residual

_WIDTHS = (64, 128, 256, 512)
# The kernel of each convolution in a block, and its filters as a multiple of the stage's width.
_BASIC, _BOTTLENECK = [(3, 1), (3, 1)], [(1, 1), (3, 1), (1, 4)]


def backbone(size: tuple[int, int], blocks: Sequence[int], bottleneck: bool) -> keras.Model:
    """The network up to its last feature map, with so many `blocks` in each stage."""
    units = _BOTTLENECK if bottleneck else _BASIC
    photo, x = photo_input(size)
    x = conv_unit(x, "stem", 64, 7, stride=2, activation="relu")
    x = layers.MaxPooling2D(3, 2, name="stem_pool")(layers.ZeroPadding2D(1, name="stem_pool_pad")(x))
    for stage, (width, count) in enumerate(zip(_WIDTHS, blocks, strict=True)):
        for block in range(count):
            name, y, stride = f"block{stage}_{block}", x, 2 if stage and not block else 1
            for index, (kernel, multiple) in enumerate(units):
                step, activation = stride if index == bottleneck else 1, "relu" if index < len(units) - 1 else None
                y = conv_unit(y, f"{name}_conv{index + 1}", width * multiple, kernel, step, activation=activation)
            if y.shape[-1] != x.shape[-1]:
                x = conv_unit(x, f"{name}_shortcut", y.shape[-1], stride=stride, activation=None)
            x = residual(x, y, name)
    return keras.Model(photo, x)


def timm_names(blocks: Sequence[int], **_: bool) -> dict[str, str]:
    """The timm module that holds the weights of each layer."""
    names = {"stem": "conv1", "stem_bn": "bn1", "logits": "fc"}
    for stage, count in enumerate(blocks):
        for block in range(count):
            ours, theirs = f"block{stage}_{block}", f"layer{stage + 1}.{block}"
            names |= {f"{ours}_shortcut": f"{theirs}.downsample.0", f"{ours}_shortcut_bn": f"{theirs}.downsample.1"}
            for n in (1, 2, 3):
                names |= {f"{ours}_conv{n}": f"{theirs}.conv{n}", f"{ours}_conv{n}_bn": f"{theirs}.bn{n}"}
    return names
