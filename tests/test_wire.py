import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo import ZooError
from zoo.layers import Quantizer
from zoo.split.wire import Codec

CODEC = Codec((5, 4, 3), 3, b"bundleid")
MESSAGE = CODEC.encode(np.random.default_rng(0).uniform(0, 255, CODEC.shape))


@settings(max_examples=40)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 8), st.sampled_from([0, 1, 100]))
def test_the_wire_and_the_layer_round_alike_and_by_half_a_step_at_most(shape, bits, spread):
    features = np.random.default_rng(bits).uniform(100, 100 + spread, shape).astype("float32")
    codec = Codec(shape, bits)
    message, layered = codec.encode(features), Quantizer(bits)(np.stack([features, 9 * features])).numpy()[0]
    assert len(message) <= codec.longest
    assert np.abs(codec.decode(message) - features).max() <= np.ptp(features) / (2**bits - 1) / 2 + 1e-4
    np.testing.assert_allclose(codec.decode(message), layered, atol=1e-4)


@pytest.mark.parametrize("values", [[1.0, 1.0, 1.0], [0.0, 0.3, 1.0]])
def test_gradients_pass_straight_through_the_quantiser(values):
    inputs = tf.Variable([values])
    with tf.GradientTape() as tape:
        rounded = Quantizer(2)(inputs)
    assert tape.gradient(rounded, inputs).numpy().tolist() == [[1, 1, 1]]


def test_a_message_written_from_the_docs_alone_is_read():
    first_channel, second_channel = [0, 1, 2], [7, 5, 4]
    levels = [*first_channel, *second_channel]
    packed = bytes(levels[i] | levels[i + 1] << 3 for i in (0, 2, 4))
    message = b"ZS\x01bundleid" + struct.pack("<ff", 10, 80) + zlib.compress(packed)
    assert Codec((1, 3, 2), 3, b"bundleid").decode(message).tolist() == [[[10, 80], [20, 60], [30, 50]]]


@settings(max_examples=500)
@given(st.integers(0, len(MESSAGE)), st.integers(0, 4), st.binary(max_size=6))
def test_a_garbled_message_gives_features_in_range_or_a_clear_error(place, removed, added):
    try:
        features = CODEC.decode(MESSAGE[:place] + added + MESSAGE[place + removed :])
    except ZooError:
        return
    assert features.shape == CODEC.shape
    assert 0 <= features.min() <= features.max() <= 255.001


def test_every_shortened_message_is_called_truncated():
    for length in range(len(MESSAGE)):
        with pytest.raises(ZooError, match="truncated"):
            CODEC.decode(MESSAGE[:length])


def test_a_stream_that_inflates_far_is_stopped_at_the_known_size():
    codec, message = Codec((100, 100, 1), 8, b"bundleid"), MESSAGE[:19] + zlib.compress(bytes(10_000_000), 9)
    tracemalloc.start()
    with pytest.raises(ZooError, match="holds more"):
        codec.decode(message)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
