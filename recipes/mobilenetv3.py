"""MobileNetV3-Small (Howard et al., ICCV 2019) with timm's weights, as a rival in `recipes.front`."""

import keras
from keras import layers

import zoo_weights
from zoo.layers import Probabilities
from zoo.models.blocks import Tensor, conv_unit, photo_input
from zoo.models.registry import HubWeights
from zoo.models.weight_files import load_timm

_HUB = HubWeights(
    "timm/mobilenetv3_small_100.lamb_in1k", "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697"
)
# By timm's number of each block: the kernel, the stride, and the hidden, squeezed and output channels.
_BLOCKS = {
    "0.0": (3, 2, 16, 8, 16),
    "1.0": (3, 2, 72, 0, 24),
    "1.1": (3, 1, 88, 0, 24),
    "2.0": (5, 2, 96, 24, 40),
    "2.1": (5, 1, 240, 64, 40),
    "2.2": (5, 1, 240, 64, 40),
    "3.0": (5, 1, 120, 32, 48),
    "3.1": (5, 1, 144, 40, 48),
    "4.0": (5, 2, 288, 72, 96),
    "4.1": (5, 1, 576, 144, 96),
    "4.2": (5, 1, 576, 144, 96),
}


def small(side: int) -> keras.Model:
    norms = {}

    def unit(x: Tensor, name: str, norm: str, filters: int | None, act: str, kernel: int = 1, step: int = 1) -> Tensor:
        norms[f"{name}_bn"] = norm
        return layers.Activation(act)(conv_unit(x, name, filters, kernel, step, activation=None))

    photo, x = photo_input((side, side))
    x = unit(x, "conv_stem", "bn1", 16, "hard_silu", 3, 2)
    for number, (kernel, stride, hidden, squeezed, filters) in _BLOCKS.items():
        block, y, activation = f"blocks.{number}", x, "relu" if number < "2" else "hard_silu"
        if expands := hidden != x.shape[-1]:
            y = unit(y, f"{block}.conv_pw", f"{block}.bn1", hidden, activation)
        y = unit(y, f"{block}.conv_dw", f"{block}.bn{1 + expands}", None, activation, kernel, stride)
        if squeezed:
            gate = layers.GlobalAveragePooling2D(keepdims=True)(y)
            gate = layers.Conv2D(squeezed, 1, activation="relu", name=f"{block}.se.conv_reduce")(gate)
            gate = layers.Conv2D(hidden, 1, activation="hard_sigmoid", name=f"{block}.se.conv_expand")(gate)
            y = layers.Multiply()([y, gate])
        y = unit(y, f"{block}.conv_pw{'l' * expands}", f"{block}.bn{2 + expands}", filters, "linear")
        x = layers.Add()([x, y]) if x.shape == y.shape else y
    x = layers.GlobalAveragePooling2D(name="pool")(unit(x, "blocks.5.0.conv", "blocks.5.0.bn1", 576, "hard_silu"))
    x = layers.Dense(1000, name="classifier")(layers.Dense(1024, activation="hard_silu", name="conv_head")(x))
    model = keras.Model(photo, Probabilities(zoo_weights.labels("imagenet"))(x))
    load_timm(model, _HUB, {layer.name: layer.name for layer in model.layers} | norms)
    return model
