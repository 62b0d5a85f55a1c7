import keras
import numpy as np
import pytest
from conftest import noise, outputs, randomise, small_net
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers

import zoo
from zoo.graph import Graph
from zoo.graph.folding import fold
from zoo.graph.grouped import GroupConv, Reorder
from zoo.graph.lowering import Lowering
from zoo.layers import FLGC
from zoo.training.inheritance import inherit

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
    "twice": lambda x, g: (layer := FLGC(x.shape[-1], groups=g))(layer(x)),
}


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(2, 5)), min_size=1, max_size=6),
    st.booleans(),
)
def test_folding_and_lowering_change_no_output(steps, with_head):
    x = start = keras.Input((4, 4, 7))
    for name, groups in steps:
        x = STEPS[name](x, groups)
    model = randomise(keras.Model(start, layers.Dense(3)(layers.GlobalAveragePooling2D()(x)) if with_head else x))
    images = np.random.default_rng(0).normal(size=(2, 4, 4, 7)).astype("float32")
    expected = outputs(model, images)
    lowered = Lowering(fold(model)).model
    assert not any(isinstance(layer, FLGC) for layer in lowered.layers)
    np.testing.assert_allclose(outputs(lowered, images), expected, atol=1e-4)
    np.testing.assert_array_equal(outputs(model, images), expected)


def test_groups_without_channels_or_filters_lower_too():
    layer = FLGC(4, groups=3, equal_groups=False)
    model = randomise(keras.Sequential([keras.Input((2, 2, 5)), layer]))
    layer.set_groups([0, 0, 0, 1, 1], [2, 0, 2, 0])
    images = np.random.randn(2, 2, 2, 5).astype("float32")
    np.testing.assert_allclose(outputs(Lowering(model).model, images), outputs(model, images), atol=1e-5)


def test_two_grouped_layers_have_one_merged_reordering_between_them():
    chain = [
        layers.Conv2D(16, 1),
        FLGC(32),
        layers.ReLU(),
        layers.DepthwiseConv2D(1),
        FLGC(16),
        layers.Conv2D(3, 1),
    ]
    lowered = Lowering(keras.Sequential([keras.Input((4, 4, 3)), *chain])).model
    assert sum(isinstance(layer, Reorder) for layer in lowered.layers) == 1


def test_inherited_groups_lower_to_shuffles_alone():
    student = small_net()
    inherit(student, small_net(groups=1), noise())
    lowered = Lowering(student).model
    assert not any(isinstance(layer, Reorder) for layer in lowered.layers)
    assert [layer.shuffle for layer in lowered.layers if isinstance(layer, GroupConv)] == [1, 1, 4, 1, 4, 1]
    np.testing.assert_allclose(outputs(lowered, noise()), outputs(student, noise()), atol=1e-5)


def test_the_two_sides_of_any_cut_make_the_whole():
    model = small_net()
    graph = Graph(model)
    cuts = [node for node, is_cut in zip(graph.nodes.values(), graph.cuts(), strict=True) if is_cut]
    assert "one_add" in [node.name for node in cuts]
    assert "one_expand" not in [node.name for node in cuts]
    for node in cuts[1:-1:3]:
        front, back = graph.rebuild(outputs=[node.name]), graph.rebuild(inputs={node.name: node.shape[1:]})
        np.testing.assert_allclose(outputs(back, front(noise())), outputs(model, noise()), atol=1e-6)


def test_a_subclassed_model_is_refused():
    class Mine(keras.Model):
        def call(self, x):
            return x

    with pytest.raises(zoo.ZooError, match="Functional or Sequential"):
        Graph(Mine())
