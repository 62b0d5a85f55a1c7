"""MobileNetV2 (Sandler et al., CVPR 2018), dense or with learnable groups."""

import keras
from keras import layers

from .blocks import Tensor, conv_unit, photo_input

# expansion, filters, blocks, stride for photos, stride for 32 px images
_STAGES = [
    (1, 16, 1, 1, 1),
    (6, 24, 2, 2, 1),
    (6, 32, 3, 2, 2),
    (6, 64, 4, 2, 1),
    (6, 96, 3, 1, 1),
    (6, 160, 3, 2, 2),
    (6, 320, 1, 1, 1),
]


def backbone(size: tuple[int, int], groups: int = 1, small_images: bool = False) -> keras.Model:
    """The network up to its last feature map. `small_images` gives the FLGC paper's 32 px form."""
    # On full-size photos, grouping layers with few input channels costs accuracy and saves no time.
    fewest_channels = 0 if small_images else 64

    def pointwise(x: Tensor, name: str, filters: int, activation: str | None = "relu6") -> Tensor:
        grouped = filters >= 96 and x.shape[-1] >= fewest_channels
        return conv_unit(x, name, filters, groups=groups if grouped else 1, activation=activation)

    photo, x = photo_input(size)
    x = conv_unit(x, "stem", 32, 3, stride=1 if small_images else 2)
    for stage, (expansion, filters, blocks, *strides) in enumerate(_STAGES):
        for block in range(blocks):
            name, y = f"block{stage}_{block}", x
            if expansion > 1 or small_images:
                y = pointwise(y, f"{name}_expand", x.shape[-1] * expansion)
            y = conv_unit(y, f"{name}_depthwise", None, 3, stride=1 if block else strides[small_images])
            y = pointwise(y, f"{name}_project", filters, activation=None)
            x = layers.Add(name=f"{name}_add")([x, y]) if block else y
    return keras.Model(photo, pointwise(x, "features", 1280))


def timm_names() -> dict[str, str]:
    """The timm module that holds the weights of each layer."""
    units = {"stem": ("conv_stem", "bn1"), "features": ("conv_head", "bn2")}
    for stage, (expansion, _, blocks, *_) in enumerate(_STAGES):
        parts = {"expand": "pw", "depthwise": "dw", "project": "pwl"}
        if expansion == 1:
            parts = {"depthwise": "dw", "project": "pw"}
        for block in range(blocks):
            prefix = f"blocks.{stage}.{block}"
            for number, (part, conv) in enumerate(parts.items(), 1):
                units[f"block{stage}_{block}_{part}"] = (f"{prefix}.conv_{conv}", f"{prefix}.bn{number}")
    convs = {name: conv for name, (conv, _) in units.items()}
    return convs | {f"{name}_bn": norm for name, (_, norm) in units.items()} | {"logits": "classifier"}
