import keras
import numpy as np
import pytest
from conftest import outputs, python, randomise

from zoo.layers import FLGC, IGCV2, BatchNorm, LCFCDecoder, LCFCEncoder, NonLocal, Probabilities, Quantizer, labels_of

LAYERS = [
    lambda **k: FLGC(9, 3, groups=3, padding="same", strides=2, activation="relu", **k),
    lambda **k: FLGC(8, groups=2, equal_groups=False, learn_groups=False, group_rate=5.0, use_bias=False, **k),
    lambda **k: IGCV2(8, strides=2, padding="same", activation="relu", **k),
    lambda **k: IGCV2(12, 2, factors=2, channel_wise=False, use_bias=False, **k),
    lambda **k: NonLocal(3, pool=2, **k),
    lambda **k: LCFCEncoder(3, 2, **k),
    lambda **k: LCFCEncoder(3, 2, leaky=True, **k),
    lambda **k: LCFCDecoder(8, 2, size=(9, 10), relu=True, **k),
    lambda **k: Quantizer(3, **k),
    lambda **k: BatchNorm(learn_statistics=False, **k),
    lambda **k: Probabilities(list("abcdeé"), **k),
]
X = np.random.default_rng(0).normal(size=(2, 5, 5, 6)).astype("float32")


@pytest.mark.parametrize("make", LAYERS)
def test_shape_config_and_saving(make, tmp_path):
    layer = make()
    model = randomise(keras.Sequential([keras.Input(X.shape[1:]), layer]))
    assert outputs(model, X).shape == tuple(layer.compute_output_shape(X.shape))
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert loaded.layers[0].get_config() == layer.get_config()
    assert len(loaded.trainable_weights) == len(model.trainable_weights)
    np.testing.assert_array_equal(outputs(loaded, X), outputs(model, X))


@pytest.mark.parametrize("make", LAYERS)
def test_mixed_precision(make):
    assert keras.backend.standardize_dtype(make(dtype="mixed_float16")(X).dtype) == "float16"


@pytest.mark.parametrize("learn", [False, True])
def test_statistics_move_only_when_asked(learn):
    layer = BatchNorm(learn_statistics=learn)
    layer(X + 5, training=True)
    assert layer.moving_mean.numpy().any() == learn


def test_labels_are_found_inside_a_nested_model():
    inner = keras.Sequential([keras.Input((2,)), Probabilities(["no", "yes"])])
    assert labels_of(keras.Sequential([keras.Input((4,)), keras.layers.Dense(2), inner])) == ["no", "yes"]


def test_the_layers_need_nothing_else_from_the_package():
    assert python("import sys, zoo_layers; print('zoo' in sys.modules)", KERAS_BACKEND="jax").strip() == "False"
