import zlib

import keras
import numpy as np
import pytest
from conftest import noise, outputs, python, small_net
from keras import layers

import zoo
from zoo.layers import StructuredSparsity

X = np.random.default_rng(0).normal(size=(256, 4, 4, 8)).astype("float32")
Y = X[..., :2] * [1, -1]  # needs two channels, the centre of each kernel, and no depth


def fitted(normalised=True, **penalties):
    def conv(x, name):
        x = layers.Conv2D(16, 3, padding="same", name=name)(x)
        return layers.BatchNormalization(momentum=0.8, name=f"{name}_bn")(x) if normalised else x

    start = keras.Input(X.shape[1:])
    x = conv(start, "first")
    x = layers.Add()([x, conv(layers.ReLU()(conv(x, "inner")), "outer")])
    model = keras.Model(start, layers.Conv2D(2, 1, name="last")(x))
    model.compile(keras.optimizers.SGD(0.05, momentum=0.5), "mse")
    only = [model.get_layer(name) for name in ("first", "inner", "outer")]
    model.fit(X, Y, epochs=25, verbose=0, callbacks=[StructuredSparsity(**penalties, only=only)])
    smaller = zoo.prune.zeros(model)
    np.testing.assert_allclose(outputs(smaller, X), outputs(model, X), atol=1e-4)
    assert np.mean((outputs(smaller, X) - Y) ** 2) < 0.1
    return smaller


@pytest.mark.parametrize("normalised", [False, True])
def test_filters_reach_zero_and_are_cut(normalised):
    assert fitted(normalised, filters=0.1 if normalised else 0.015).get_layer("first").filters < 16


def test_input_channels_reach_zero():
    kernel = fitted(channels=0.06).get_layer("first").kernel.numpy()
    assert kernel.any(axis=(0, 1, 3)).tolist() == [True] * 2 + [False] * 6


def test_kernels_shrink_to_their_centre():
    assert fitted(shape=0.06).get_layer("first").kernel_size == (1, 1)


def test_a_useless_branch_is_cut():
    assert [row.name for row in zoo.cost(fitted(depth=0.1)).layers] == ["first", "last"]


def test_l1_alone_gives_scattered_zeros():
    assert np.mean(fitted(l1=0.05).get_layer("first").kernel.numpy() == 0) > 0.8


def test_a_projection_shortcut_is_no_residual_branch():
    start = keras.Input(X.shape[1:])
    shortcut, branch = layers.Conv2D(2, 1), layers.Conv2D(2, 1)
    model = keras.Model(start, layers.Add()([shortcut(start), branch(layers.Conv2D(4, 1)(start))]))
    model.compile("sgd", "mse")
    model.fit(X, Y, verbose=0, callbacks=[StructuredSparsity(depth=100)])
    assert (shortcut.kernel.numpy().any(), branch.kernel.numpy().any()) == (True, False)


def test_magnitude_pruning_reaches_its_target_and_holds_through_saving_and_export(tmp_path):
    model = small_net(learn_groups=False)
    model.compile("adam", "sparse_categorical_crossentropy")
    zoo.export(model, tmp_path / "dense.onnx")
    schedule = zoo.prune.PolynomialDecay(0.0, 0.8, begin_step=0, end_step=8, frequency=4)
    model.fit(
        noise(32), np.arange(32) % 3, batch_size=8, epochs=4, verbose=0, callbacks=[zoo.prune.Magnitude(schedule)]
    )
    model.save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    grouped = model.get_layer("features")
    for kernel in (model.get_layer("stem").kernel.numpy(), grouped.kernel.numpy()[:, :, grouped.get_mask()]):
        assert np.mean(kernel == 0) == pytest.approx(0.8, abs=0.01)
    zoo.export(model, tmp_path / "sparse.onnx")
    dense, sparse = (len(zlib.compress((tmp_path / f"{name}.onnx").read_bytes())) for name in ("dense", "sparse"))
    assert sparse < 0.8 * dense


def test_tfmot_does_not_switch_the_process_to_legacy_keras():
    code = """import os, zoo
zoo.prune.Magnitude(zoo.prune.ConstantSparsity(0.5, 0))
import keras, tensorflow as tf
print(os.environ.get("TF_USE_LEGACY_KERAS"), tf.keras.layers.Dense is keras.layers.Dense)"""
    assert python(code).strip() == "None True"
