import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import noise, outputs, randomise
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import zoo
from zoo.graph import Graph
from zoo.layers import FLGC, BatchHardTriplet, NonLocal
from zoo.runtime import open_runner


@given(st.lists(st.integers(0, 3), min_size=1, max_size=10), st.integers(0, 99))
def test_the_triplet_loss_is_that_of_each_anchors_hardest_pair(identities, seed):
    ids = np.array(identities)
    vectors, expected = np.random.default_rng(seed).normal(30, 1, (len(ids), 5)), np.zeros(len(ids))
    for row, anchor in enumerate(vectors):
        distances, same = np.linalg.norm(vectors - anchor, axis=1), ids == ids[row]
        if 1 < same.sum() < len(ids):
            expected[row] = max(0, distances[same].max() - distances[~same].min() + 0.7)
    np.testing.assert_allclose(BatchHardTriplet(0.7, reduction=None)(ids, vectors), expected, atol=1e-4)


@pytest.mark.parametrize(("ids", "expected"), [([0, 0, 1, 1], 0.3), ([0, 1, 2, 3], 0), ([5, 5, 5, 5], 0)])
def test_identical_embeddings_and_batches_without_a_triplet_stay_finite(ids, expected):
    vectors = tf.Variable(np.ones((4, 8), "float32"))
    with tf.GradientTape() as tape:
        loss = BatchHardTriplet()(ids, vectors)
    assert float(loss) == pytest.approx(expected)
    assert np.isfinite(tape.gradient(loss, vectors)).all()


def test_the_triplet_loss_keeps_its_margin_through_saving():
    saved = keras.saving.serialize_keras_object(BatchHardTriplet(0.7))
    assert keras.saving.deserialize_keras_object(saved).margin == 0.7


def test_a_non_local_block_starts_as_the_identity_and_then_attends_to_the_pooled_map():
    x, model = (
        np.random.default_rng(0).normal(size=(1, 4, 6, 8)),
        keras.Sequential([keras.Input((4, 6, 8)), NonLocal()]),
    )
    np.testing.assert_allclose(outputs(model, x), x, rtol=1e-6)
    query, key, value, output, gamma = randomise(model).get_weights()
    pooled = x.reshape(2, 2, 3, 2, 8).max(axis=(1, 3)).reshape(6, 8)
    attention = special.softmax(x @ query @ (pooled @ key).T / 2, axis=-1)
    np.testing.assert_allclose(outputs(model, x), x + attention @ pooled @ value @ output * gamma, atol=1e-5)
    assert zoo.cost(model).madds == 2 * 24 * 8 * 4 + 2 * 6 * 8 * 4 + 2 * 24 * 6 * 4


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50_flgc1_cifar10", "igcv2_cifar10"])
def test_an_embedder_keeps_twice_the_side_in_its_last_stage(backbone):
    models = [zoo.reid.embedder(backbone, input_size=(64, 32), weights=None, halve_last=h) for h in (True, False)]
    halved, kept = (np.array(model.get_layer("pool").input.shape[1:3]) for model in models)
    np.testing.assert_array_equal(kept, 2 * halved)


@pytest.mark.filterwarnings("ignore:You are using a softmax")
def test_pruning_grouping_and_non_local_blocks_combine_and_export(tmp_path):
    model, images = zoo.reid.embedder("mobilenetv2", input_size=32, non_local=3, weights=None), noise(32)
    attended = [node.inputs[0].name for node in Graph(model).nodes.values() if isinstance(node.op, NonLocal)]
    assert attended == ["block1_1_add", "block2_2_add", "block4_2_add"]
    with pytest.warns(UserWarning, match="NonLocal"):
        small = zoo.to_flgc(zoo.prune.channels(randomise(model), 0.5))
    assert zoo.cost(small).madds < zoo.cost(model).madds / 2
    assert any(isinstance(layer, FLGC) for layer in small.layers)
    vectors = open_runner(zoo.export(small, tmp_path / "small.tflite").path)(images)
    assert vectors.shape == (32, 512)
    np.testing.assert_allclose(vectors, outputs(small, images), atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-4)
