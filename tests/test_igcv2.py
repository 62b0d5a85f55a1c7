import itertools
import math

import keras
import numpy as np
import pytest
from conftest import interleaved_net, noise, outputs
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from test_export import operators

import zoo
from zoo.exporting import interleaved
from zoo.layers import IGCV2, group_sizes
from zoo.runtime import open_runner


def built(channels, filters, **options):
    layer = IGCV2(filters, **options)
    layer.build((None, 5, 5, channels))
    return layer


def dense_kernel(layer):
    """The product of the block-diagonal factors and the permutations."""

    def matrix(kernel, channels):
        return block_diag(*np.split(kernel, channels // len(kernel), axis=1))

    spatial, *rest = (kernel.numpy() for kernel in layer.kernels)
    product = np.array([[matrix(tap, spatial.shape[-1]) for tap in row] for row in spatial])
    for kernel, order in zip(rest, layer.permutations, strict=True):
        product = product[..., order] @ matrix(kernel[0, 0], len(order))
    return product


@given(st.lists(st.tuples(st.integers(2, 4), st.integers(2, 4)), min_size=1, max_size=4))
def test_exactly_one_path_joins_each_input_to_each_output(sizes):
    channels, filters = (math.prod(side) for side in zip(*sizes, strict=True))
    layer = built(channels, filters, kernel_size=1, factors=len(sizes) + 1, use_bias=False)
    layer.set_weights([np.ones_like(weight) for weight in layer.get_weights()])
    np.testing.assert_array_equal(outputs(layer, np.eye(channels, dtype="float32")[:, None, None]), 1)


@pytest.mark.parametrize(("channels", "filters", "factors"), [(36, 72, 2), (64, 96, 3), (81, 81, 4)])
def test_there_is_one_path_through_a_grouped_spatial_factor_too(channels, filters, factors):
    layer = built(channels, filters, kernel_size=1, factors=factors, channel_wise=False, use_bias=False)
    assert layer.channel_sizes[0] > 1
    layer.set_weights([np.ones_like(weight) for weight in layer.get_weights()])
    np.testing.assert_array_equal(outputs(layer, np.eye(channels, dtype="float32")[:, None, None]), 1)


@pytest.mark.parametrize(
    ("channels", "filters", "options"),
    [
        (12, 20, {"strides": 2, "padding": "same"}),
        (16, 24, {"factors": 4}),
        (288, 300, {}),
        (32, 64, {"factors": 2, "channel_wise": False}),
    ],
)
def test_matches_the_dense_product_of_its_factors(channels, filters, options):
    layer = built(channels, filters, **options)
    x = np.random.default_rng(0).normal(size=(2, 5, 5, channels)).astype("float32")
    expected = keras.ops.conv(x, dense_kernel(layer).astype("float32"), layer.strides, layer.padding)
    np.testing.assert_allclose(outputs(layer, x), expected, atol=1e-4)


@given(st.integers(1, 100).map(lambda n: 4 * n), st.sampled_from([1, 9, 25]))
def test_the_rule_gives_the_fewest_parameters(width, taps):
    divisors = [size for size in range(1, width + 1) if width % size == 0]
    every = [s for s in itertools.product(divisors, divisors[1:], divisors[1:]) if math.prod(s) == width]
    sizes = group_sizes(width, 3, taps)
    assert sizes in every
    assert taps * sizes[0] + sum(sizes[1:]) == min(taps * s[0] + sum(s[1:]) for s in every)


@pytest.mark.parametrize(
    ("channels", "filters", "factors", "nearest"),
    [(16, 37, 3, "36 and 38"), (3, 16, 3, ": 4"), (16, 34, 4, "32 and 36")],
)
def test_an_impossible_width_names_the_nearest(channels, filters, factors, nearest):
    with pytest.raises(ValueError, match=nearest):
        built(channels, filters, factors=factors)


@pytest.mark.parametrize(("faster", "suffix"), [("shuffled", ".tflite"), ("merged", ".tflite"), ("shuffled", ".onnx")])
def test_export_writes_the_form_that_was_timed_faster(faster, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(interleaved, "_timed", {})
    pair = [1, 2] if faster == "shuffled" else [2, 1]
    monkeypatch.setattr(interleaved, "_seconds", lambda forms: np.resize(pair, len(forms)))
    model = interleaved_net()
    path = zoo.export(model, tmp_path / f"m{suffix}").path
    np.testing.assert_allclose(open_runner(path)(noise()), outputs(model, noise()), atol=1e-4)
    if suffix == ".tflite":
        file, ops = operators(path)
        kernels = [file.subgraphs[0].tensors[op.inputs[1]].shape for name, op in ops if name.endswith("CONV_2D")]
        assert (sum(map(np.prod, kernels)) == zoo.cost(model).params) == (faster == "shuffled")


def test_pruning_names_it_and_leaves_it_whole():
    model = interleaved_net()
    with pytest.warns(UserWarning, match="IGCV2"):
        pruned = zoo.prune.channels(model, 0.5, noise(8))
    np.testing.assert_allclose(outputs(pruned, noise()), outputs(model, noise()), atol=1e-5)
