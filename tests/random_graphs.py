"""Small random networks, for the properties that every graph rewrite must keep."""

import keras
import numpy as np
from conftest import randomise
from hypothesis import strategies as st
from keras import layers

from zoo.layers import FLGC

STEPS = {
    "flgc": lambda x, g: FLGC(11 + g, groups=g, activation="relu")(x),
    "free": lambda x, g: FLGC(9, 3, groups=g, padding="same", equal_groups=False)(x),
    "norm": lambda x, g: layers.BatchNormalization()(FLGC(12, groups=g, use_bias=False)(x)),
    "lone norm": lambda x, g: layers.BatchNormalization(scale=False)(layers.ReLU()(x)),
    "depthwise": lambda x, g: layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x)),
    "multiplier": lambda x, g: layers.BatchNormalization()(layers.DepthwiseConv2D(1, depth_multiplier=2)(x)),
    "dense conv": lambda x, g: layers.Conv2D(10, 1)(x),
    "fixed groups": lambda x, g: layers.Conv2D(8, 1, groups=2)(layers.Conv2D(8, 1)(x)),
    "residual": lambda x, g: layers.Add()([x, FLGC(x.shape[-1], groups=g)(x)]),
    "operator": lambda x, g: x * 0.5 + FLGC(x.shape[-1], groups=g)(x),
    "concatenate": lambda x, g: layers.Concatenate()([x, FLGC(8, groups=g)(x)]),
    "excite": lambda x, g: layers.Multiply()(
        [x, layers.Dense(x.shape[-1], activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))]
    ),
    "gate": lambda x, g: layers.Multiply()([x, layers.Conv2D(1, 1, activation="sigmoid")(x)]),
    "softmax": lambda x, g: FLGC(11, groups=g, activation="softmax")(x),
    "prelu": lambda x, g: layers.PReLU("random_normal", shared_axes=(1, 2))(x),
    "split": lambda x, g: layers.Add()(keras.ops.split(FLGC(16, groups=g)(x), 2, axis=-1)),
    "nested": lambda x, g: keras.Sequential([keras.Input(x.shape[1:]), FLGC(10, groups=g), layers.ReLU()])(x),
    "separable": lambda x, g: layers.SeparableConv2D(9, 3, padding="same", activation="relu")(x),
    "reshape": lambda x, g: layers.Reshape((4, 4, -1))(layers.Reshape((2, 8, x.shape[-1]))(x)),
    "twice": lambda x, g: (layer := FLGC(x.shape[-1], groups=g))(layer(x)),
}


IMAGES = np.random.default_rng(0).normal(size=(2, 4, 4, 7)).astype("float32")
steps = st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(2, 5)), min_size=1, max_size=6)
heads = st.sampled_from([None, layers.GlobalAveragePooling2D, layers.Flatten])


def network(steps, head):
    x = start = keras.Input(IMAGES.shape[1:])
    for name, groups in steps:
        x = STEPS[name](x, groups)
    return randomise(keras.Model(start, layers.Dense(3, "softmax")(head()(x)) if head else x))
