import keras
import numpy as np
import pytest
from conftest import noise, outputs, randomise, small_net
from hypothesis import given, settings
from keras import layers
from random_graphs import IMAGES, heads, network, steps

from zoo.graph import Graph
from zoo.graph.folding import fold
from zoo.graph.grouped import GroupConv, Reorder
from zoo.graph.lowering import Lowering
from zoo.layers import FLGC
from zoo.training.inheritance import inherit


@settings(max_examples=60)
@given(steps, heads)
def test_folding_and_lowering_change_no_output(steps, head):
    model, images = network(steps, head), IMAGES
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

    with pytest.raises(ValueError, match="Functional or Sequential"):
        Graph(Mine())


def test_an_adapted_normalization_layer_keeps_its_statistics():
    norm = layers.Normalization()
    norm.adapt(noise())
    model = keras.Sequential([keras.Input((32, 32, 3)), norm, layers.Conv2D(2, 1)])
    np.testing.assert_allclose(outputs(Lowering(model).model, noise()), outputs(model, noise()), atol=1e-5)
