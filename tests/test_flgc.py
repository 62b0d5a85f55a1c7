from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import outputs, python
from hypothesis import given
from hypothesis import strategies as st

from zoo.layers import FLGC


def built(channels=8, filters=12, kernel=1, **options):
    layer = FLGC(filters, kernel, **options)
    layer.build((None, 6, 6, channels))
    return layer


@given(
    st.integers(1, 7),
    st.integers(7, 20),
    st.integers(7, 20),
    st.integers(1, 3),
    st.integers(1, 2),
    st.booleans(),
)
def test_matches_numpy(groups, channels, filters, kernel, stride, equal):
    layer = built(channels, filters, kernel, groups=groups, strides=stride, equal_groups=equal, bias_initializer="ones")
    x = np.random.default_rng(0).normal(size=(2, 6, 6, channels)).astype("float32")
    channel_groups, filter_groups = layer.get_groups()
    patches = np.lib.stride_tricks.sliding_window_view(x, (kernel, kernel), axis=(1, 2))[:, ::stride, ::stride]
    expected = [
        np.einsum(
            "nhwcij,ijc->nhw",
            patches[:, :, :, channel_groups == g],
            layer.kernel.numpy()[:, :, channel_groups == g, f],
        )
        for f, g in enumerate(filter_groups)
    ]
    np.testing.assert_allclose(outputs(layer, x), np.stack(expected, axis=-1) + 1, atol=1e-5)


@given(st.integers(2, 8), st.integers(8, 40), st.sampled_from([0.0, 1.0, 100.0]))
def test_groups_stay_equal_whatever_the_logits(groups, channels, spread):
    layer = built(channels, groups=groups)
    layer.channel_logits.assign(np.random.default_rng(0).normal(size=(channels, groups)) * spread + np.arange(groups))
    sizes = np.bincount(layer.get_groups()[0], minlength=groups)
    assert np.ptp(sizes) <= 1


def test_free_sizes_are_the_plain_argmax():
    layer = built(equal_groups=False)
    for logits, groups in zip((layer.channel_logits, layer.filter_logits), layer.get_groups(), strict=True):
        np.testing.assert_array_equal(groups, logits.numpy().argmax(axis=1))


def planted_error(groups, equal=True, learn=True):
    """Fit a target that has hidden groups. Returns the relative error, and whether the groups were found."""
    rng = np.random.default_rng(groups)
    width = 6 * groups
    mask = rng.permutation(width)[:, None] % groups == rng.permutation(width) % groups
    x = rng.normal(size=(2048, 1, 2, width)).astype("float32")
    y = x @ (rng.choice([-0.3, 0.3], mask.shape) * mask).astype("float32")
    layer = FLGC(width, groups=groups, equal_groups=equal, learn_groups=learn, use_bias=False)
    model = keras.Sequential([keras.Input(x.shape[1:]), layer])
    model.compile(keras.optimizers.Adam(0.003), "mse", steps_per_execution=8)
    model.fit(x, y, epochs=40, verbose=0)
    return model.evaluate(x, y, verbose=0) / y.var(), np.array_equal(layer.get_mask(), mask)


@pytest.mark.parametrize("groups", [2, 3, 8])
def test_recovers_a_planted_grouping_that_random_groups_cannot_fit(groups):
    error, found = planted_error(groups)
    assert found
    assert error < 0.01
    assert planted_error(groups, learn=False)[0] > 0.25


def test_fixed_groups_survive_unfreezing_and_training():
    layer = FLGC(12, learn_groups=False)
    model = keras.Sequential([keras.Input((2, 2, 8)), layer])
    model.trainable = False
    model.trainable = True
    mask, kernel = layer.get_mask(), layer.kernel.numpy()
    model.compile(keras.optimizers.AdamW(0.1), "mse")
    model.fit(np.random.randn(64, 2, 2, 8), np.random.randn(64, 2, 2, 12), epochs=3, verbose=0)
    np.testing.assert_array_equal(layer.get_mask(), mask)
    assert not np.allclose(layer.kernel.numpy(), kernel)
    layer.learn_groups = True
    assert len(model.trainable_weights) == 4


def test_set_groups_round_trips_and_refuses_unequal_sizes():
    layer = built(7, 8, groups=3)
    channels, filters = [2, 0, 1, 0, 1, 2, 0], [1, 1, 0, 2, 0, 2, 1, 0]
    layer.set_groups(channels, filters)
    with pytest.raises(ValueError, match="sizes"):
        layer.set_groups([0, 0, 0, 1, 1, 2, 2], [0] * 8)
    assert [groups.tolist() for groups in layer.get_groups()] == [channels, filters]


@pytest.mark.parametrize("groups", [0, 9, 13])
def test_refuses_impossible_group_counts(groups):
    with pytest.raises(ValueError, match="Expected"):
        built(groups=groups)


def test_groups_are_learned_on_jax_too():
    code = "import sys; sys.path.insert(0, sys.argv[1]); from test_flgc import *; print(planted_error(4)[1])"
    assert (
        python(f"import keras; keras.utils.set_random_seed(0); {code}", Path(__file__).parent, KERAS_BACKEND="jax")
        == "True\n"
    )


def test_groups_are_learned_under_mixed_precision():
    layer = FLGC(8, groups=2, dtype="mixed_float16")
    model = keras.Sequential([keras.Input((2, 2, 8)), layer])
    before = layer.channel_logits.numpy()
    model.compile("adam", "mse")
    model.fit(np.random.randn(32, 2, 2, 8), np.random.randn(32, 2, 2, 8), epochs=2, verbose=0)
    assert np.isfinite(layer.kernel.numpy()).all()
    assert not np.allclose(layer.channel_logits.numpy(), before)
