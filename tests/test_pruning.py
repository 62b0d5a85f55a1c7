import keras
import numpy as np
import pytest
from conftest import noise, outputs, randomise, small_net
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers
from random_graphs import IMAGES, heads, network, steps

import zoo
from zoo.graph import Graph
from zoo.graph.grouped import Reorder
from zoo.graph.lowering import Lowering
from zoo.layers import FLGC, labels_of
from zoo.runtime import open_runner


@settings(max_examples=40)
@given(steps, heads, st.integers(0, 99))
def test_cutting_channels_that_are_zero_changes_no_output(steps, head, seed):
    model, rng = network(steps, head), np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name.endswith(("kernel", "gamma")):
            for axis in range(weight.ndim):
                weight.assign(
                    weight * np.expand_dims(rng.random(weight.shape[axis]) > 0.25, tuple(range(1, weight.ndim - axis)))
                )
    np.testing.assert_allclose(outputs(zoo.prune.zeros(model), IMAGES), outputs(model, IMAGES), atol=1e-4)


@pytest.mark.filterwarnings("ignore:pruning cannot follow")
@settings(max_examples=30)
@given(steps, heads, st.sampled_from([0, 0.3, 0.9]), st.sampled_from(["norm", "bn", "lasso"]))
def test_any_graph_can_be_pruned(steps, head, ratio, rank):
    model = network(steps, head)
    expected = outputs(model, IMAGES)
    pruned = zoo.prune.channels(model, ratio, IMAGES, rank=rank)
    assert pruned.output_shape == model.output_shape
    assert not {id(weight) for weight in pruned.weights} & {id(weight) for weight in model.weights}
    assert np.isfinite(outputs(pruned, IMAGES)).all()
    if ratio == 0:
        np.testing.assert_allclose(outputs(pruned, IMAGES), expected, atol=1e-4)


def tangle():
    """Every kind of tie, with each layer that writes channels 32 wide."""
    x = start = keras.Input((32, 32, 3))
    x = layers.Conv2D(32, 4, strides=4, activation="relu", name="stem")(layers.Rescaling(1 / 128, -1)(x))
    x = layers.Add()([x, layers.Conv2D(32, 3, groups=4, padding="same", name="grouped")(x)])
    gate = layers.Dense(32, "sigmoid", name="excite")(layers.GlobalAveragePooling2D()(x))
    x = layers.Multiply()([x, layers.Reshape((1, 1, 32))(gate)])
    inner = keras.Sequential([keras.Input((8, 8, 32)), layers.SeparableConv2D(32, 3, padding="same", name="inner")])
    x = layers.DepthwiseConv2D(3, name="depthwise")(layers.Concatenate()([x, inner(x)]))
    return randomise(keras.Model(start, layers.Dense(5, "softmax", name="head")(layers.Flatten()(x))))


@pytest.mark.parametrize(("rank", "data"), [("norm", None), ("bn", None), ("lasso", noise(16))])
def test_tied_channels_go_together_and_the_unused_go_first(rank, data):
    model = tangle()
    for node in Graph(model).nodes.values():
        if node.name in ("stem", "grouped", "excite", "inner"):
            for weight in node.op.weights[-2:]:
                weight.assign(weight * (np.arange(32) % 2))
    model.get_layer("depthwise").bias.assign(np.zeros(64))
    pruned = zoo.prune.channels(model, 0.5, data, rank=rank)
    widths = [pruned.get_layer(name).output.shape[-1] for name in ("stem", "grouped", "excite", "inner", "depthwise")]
    assert widths == [16, 16, 16, 16, 32]
    assert pruned.get_layer("grouped").groups == 4
    np.testing.assert_allclose(outputs(pruned, noise(seed=1)), outputs(model, noise(seed=1)), atol=1e-4)
    assert zoo.cost(zoo.prune.zeros(model)).total_params == zoo.cost(pruned).total_params


def test_refitting_brings_the_output_closer():
    model, images = small_net(groups=1), noise(32, seed=1)
    plain, refitted = (zoo.prune.channels(model, 0.5, data) for data in (None, noise(128)))
    before, after = (np.abs(outputs(pruned, images) - outputs(model, images)).mean() for pruned in (plain, refitted))
    assert after < before / 2


@pytest.mark.parametrize(
    ("width", "ratio", "left"), [(74, 0.5, 40), (37, 0.1, 32), (37, 0, 37), (16, 0.99, 8), (5, 0.5, 5)]
)
def test_widths_are_multiples_of_eight(width, ratio, left):
    model = keras.Sequential([keras.Input((4, 4, 3)), layers.Conv2D(width, 1, name="wide"), layers.Conv2D(3, 1)])
    assert zoo.prune.channels(model, ratio).get_layer("wide").filters == left


def test_a_layer_that_cannot_be_followed_is_named_and_left_whole():
    stack = [layers.Conv2D(32, 1), layers.LayerNormalization(name="odd"), layers.Conv2D(32, 1), layers.Conv2D(3, 1)]
    with pytest.warns(UserWarning, match=r"odd \(LayerNormalization\)"):
        pruned = zoo.prune.channels(keras.Sequential([keras.Input((4, 4, 3)), *stack]), 0.5)
    assert [layer.output.shape[-1] for layer in pruned.layers[1:]] == [32, 32, 16, 3]


@pytest.mark.filterwarnings("error:pruning cannot follow")
def test_the_pruned_flagship_keeps_its_labels_and_its_shuffles():
    model = zoo.load("mobilenetv2_flgc_g4", classes=["a", "b"], input_size=32)
    pruned = zoo.prune.channels(model, 0.5)
    assert labels_of(pruned) == ["a", "b"]
    assert zoo.cost(pruned).params < 0.35 * zoo.cost(model).params
    assert not any(isinstance(layer, Reorder) for layer in Lowering(pruned).model.layers)


def test_a_pruned_model_recovers_by_distillation():
    model, images = small_net(groups=1), noise(32, seed=1)
    pruned = zoo.prune.channels(model, 0.5)
    before = np.abs(outputs(pruned, images) - outputs(model, images)).mean()
    zoo.distill(pruned, model, noise(256), epochs=10)
    assert np.abs(outputs(pruned, images) - outputs(model, images)).mean() < before / 2


@pytest.mark.parametrize(
    "options", [{"ratio": 1}, {"ratio": -0.1}, {"ratio": 0.5, "rank": "lasso"}, {"ratio": 0.5, "rank": "x"}]
)
def test_bad_requests_are_refused(options):
    with pytest.raises(zoo.ZooError, match="expected"):
        zoo.prune.channels(small_net(), **options)


def test_to_flgc_groups_what_the_flagship_groups():
    dense = zoo.load("mobilenetv2", weights=None, input_size=64)
    converted = zoo.to_flgc(dense, 4, noise(size=64))
    assert zoo.cost(converted).layers == zoo.cost(zoo.load("mobilenetv2_flgc_g4", weights=None, input_size=64)).layers
    assert not any(isinstance(layer, Reorder) for layer in Lowering(converted).model.layers)


def test_to_flgc_loses_nothing_where_the_weights_already_form_groups():
    wide = layers.Conv2D(128, 1, name="wide")
    model = keras.Sequential([keras.Input((32, 32, 3)), layers.Conv2D(64, 8, 8), wide, layers.Conv2D(3, 1)])
    wide.kernel.assign(wide.kernel * (np.random.permutation(64)[:, None] % 2 == np.random.permutation(128) % 2))
    converted = zoo.to_flgc(model, 2)
    assert [layer.name for layer in converted.layers if isinstance(layer, FLGC)] == ["wide"]
    np.testing.assert_allclose(outputs(converted, noise()), outputs(model, noise()), atol=1e-3)


@pytest.mark.parametrize("family", ["MobileNetV3Small", "MobileNet"])
def test_keras_applications_go_through_pruning_grouping_and_export(family, tmp_path):
    model = randomise(getattr(keras.applications, family)(weights=None, input_shape=(64, 64, 3), classes=10))
    small = zoo.to_flgc(zoo.prune.channels(model, 0.5))
    assert zoo.cost(small).madds < 0.4 * zoo.cost(model).madds
    zoo.export(small, tmp_path / "m.onnx")
    np.testing.assert_allclose(
        open_runner(tmp_path / "m.onnx")(noise(size=64)), outputs(small, noise(size=64)), atol=1e-4
    )
