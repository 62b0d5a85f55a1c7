import os
import re
import subprocess
import sys

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import keras
import numpy as np
import pytest
from hypothesis import settings
from keras import layers
from PIL import Image

from zoo.data.shapes import draw_shapes
from zoo.layers import FLGC, IGCV2, BatchNorm, Probabilities

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def randomise(model, seed=0):
    """Give biases and normalisation values that a wrong rewrite cannot get away with."""
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(rng.uniform(0.5, 1.5, weight.shape))
        elif weight.name in ("beta", "moving_mean", "bias"):
            weight.assign(rng.normal(0, 0.2, weight.shape))
    return model


def small_net(groups=4, labels=("a", "b", "c"), size=32, **flgc):
    """A stem and two inverted residual blocks; dense if `groups` is 1."""

    def unit(x, name, filters, relu=True):
        if filters is None:
            conv = layers.DepthwiseConv2D(3, padding="same", use_bias=False, name=name)
        elif groups > 1:
            conv = FLGC(filters, groups=groups, use_bias=False, name=name, **flgc)
        else:
            conv = layers.Conv2D(filters, 1, use_bias=False, name=name)
        x = BatchNorm(name=f"{name}_bn")(conv(x))
        return layers.ReLU(6.0, name=f"{name}_relu")(x) if relu else x

    photo = keras.Input((size, size, 3), name="photo")
    x = layers.Rescaling([1 / 64] * 3, [-2.0, -1.5, -1.0], name="normalise")(photo)
    x = layers.Conv2D(16, 3, strides=4, padding="same", name="stem")(x)
    x = unit(x, "entry", 16, relu=False)
    for block in ("one", "two"):
        y = unit(
            unit(unit(x, f"{block}_expand", 48), f"{block}_depthwise", None),
            f"{block}_project",
            16,
            relu=False,
        )
        x = layers.Add(name=f"{block}_add")([x, y])
    x = layers.GlobalAveragePooling2D(name="pool")(unit(x, "features", 64))
    logits = layers.Dense(len(labels), name="logits")(x)
    return randomise(keras.Model(photo, Probabilities(labels, name="probabilities")(logits), name="small"))


def interleaved_net():
    stack = [layers.Conv2D(16, 4, 4), IGCV2(24, factors=4, strides=2, padding="same", use_bias=False), BatchNorm()]
    stack += [layers.ReLU(), IGCV2(36, 1, channel_wise=False, activation="tanh"), IGCV2(20)]
    return randomise(keras.Sequential([keras.Input((32, 32, 3)), layers.Rescaling(0.01), *stack]))


def noise(count=4, size=32, seed=0):
    """Images of large random patches."""
    patches = np.random.default_rng(seed).uniform(0, 255, (count, 2, 2, 3)).astype("float32")
    return patches.repeat(size // 2, axis=1).repeat(size // 2, axis=2)


def picture(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), "uint8")
    return Image.fromarray(pixels).resize((80, 64), Image.Resampling.BICUBIC)


def outputs(model, images):
    return keras.ops.convert_to_numpy(model(images, training=False))


def code_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def python(code, *args, **environment):
    """Run code in a new process, and return what it prints."""
    command = [sys.executable, "-c", code, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Four classes of 20 photos. Do not change it."""
    folder = tmp_path_factory.mktemp("shapes")
    draw_shapes(folder, 20)
    return folder
