"""Training one compressor that works at every number of channels and bits, with the network frozen.

Each training photo keeps only a random number of the first channels, at random bits. So the channels
come out in order of worth, and the search can try any setting without training again.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from zoo.graph import Graph
from zoo.progress import progress
from zoo.training.activations import choose_cut
from zoo.training.distillation import softened_divergence
from zoo.training.geometry import geometry_of
from zoo.training.soap import Soap
from zoo_layers import LCFCDecoder, LCFCEncoder
from zoo_layers.lcfc import quantize

from .lessons import BATCH, Lessons
from .start import start_from_components
from .wire import TOP, Codec

Tensor = Any

BITS = {2: 0.25, 3: 0.3, 4: 0.25, 6: 0.1, 8: 0.1}
"""Each number of bits, and its share of the training photos."""
_RATE, _SAMPLE = 0.005, 64
# A step mixes a little of every channel into each. At the full rate, a wide compressor ends worse than it starts.
_WIDTH_AT_FULL_RATE = 128
# What stands in for a dropped channel: the middle of the sigmoid.
_UNSENT = 0.5


class Compressor:
    """An encoder and decoder of at most `channels` between `front` and `back`, for features like those of `lessons`."""

    def __init__(self, front: keras.Model, back: keras.Model, channels: int, stride: int, lessons: Lessons) -> None:
        sample = lessons.sample(_SAMPLE)
        self.front, self.back, self.channels, self.stride = front, back, channels, stride
        features, kept, steps = inputs = [
            keras.Input(shape) for shape in (sample.shape[1:], (1, 1, channels), (1, 1, 1))
        ]
        code, restored = self._build(features, kept, steps, lessons)
        terms = [_error(back, restored, features, sample), _surprise(code, kept, steps)]
        self._student = keras.Model(inputs, ops.stack(terms, 1))
        self._tester = keras.Model(inputs, [code, back(restored, training=False)])
        self.code_shape = code.shape[1:3]
        # From an eighth of the channels to all of them, in steps of up to a quarter.
        ladder = np.unique(np.geomspace(1, channels, 24).round().astype(int)).tolist()
        self.widths: list[int] = [count for count in ladder if count >= channels / 8]

    def _build(self, features: Tensor, kept: Tensor, steps: Tensor, lessons: Lessons) -> tuple[Tensor, Tensor]:
        """Make the layers and set `weights`. Returns the code, and the features that the server gets back from it."""
        *size, width = features.shape[1:]
        inner: dict[str, Any] = {"leaky": True, "hidden": max(width, self.channels)}
        relu = bool(lessons.sample(_SAMPLE).min() >= 0)
        self._encoder = LCFCEncoder(self.channels, self.stride, **inner, name="lcfc_encoder")
        self._decoder = LCFCDecoder(width, self.stride, size, relu=relu, **inner, name="lcfc_decoder")
        code = _UNSENT + (self._encoder(features) - _UNSENT) * kept
        restored = self._decoder(_UNSENT + (quantize(code, steps) - _UNSENT) * kept)
        start_from_components(self._encoder, self._decoder, map(lessons.read, lessons.batches()))
        self.weights = [*self._encoder.weights, *self._decoder.weights]
        return code, restored

    def message_size(self, code: np.ndarray, bits: int) -> int:
        return len(Codec(code.shape, bits).encode(code))

    def learn(
        self,
        lessons: Lessons,
        steps: int,
        rng: np.random.Generator,
        widths: Sequence[int],
        bits: Mapping[int, float] = BITS,
        thrift: float = 0,
    ) -> None:
        """Learn to compute what the original does, at these `widths` and `bits`.

        `thrift` is the share by which the error may grow for each unit of `_surprise` saved.
        """

        def loss(_: Tensor, terms: Tensor) -> Tensor:
            errors = _damped(terms[:, 0])
            return errors + thrift * ops.stop_gradient(ops.mean(errors)) * terms[:, 1]

        geometry, width = geometry_of(Graph(self._student)), max(self.channels, self.front.output_shape[-1])
        for kernel in (weight for weight in self.weights if weight.ndim > 1):
            geometry[id(kernel)].unit *= min(1, _WIDTH_AT_FULL_RATE / width)
        optimizer = Soap(_RATE, geometry)
        optimizer.build(self._student.trainable_variables)
        self._student.compile(optimizer, loss)
        for step in progress(range(steps), "training the compressor"):
            settings = self._settings(rng.choice(widths, BATCH), rng.choice(list(bits), BATCH, p=list(bits.values())))
            optimizer.prepare_step(step, steps, _RATE)
            self._student.train_on_batch([lessons.draw(rng), *settings], np.zeros(BATCH))

    def try_setting(self, lessons: Lessons, channels: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
        """What the device half would return for each photo, and the server's answers."""
        codes, answers = [], []
        for rows in lessons.batches():
            settings = self._settings(np.full(len(rows), channels), np.full(len(rows), bits))
            code, answer = self._tester.predict_on_batch([lessons.read(rows), *settings])
            codes.append(TOP * code[..., :channels])
            answers.append(answer)
        return np.concatenate(codes), np.concatenate(answers)

    def halves(self, channels: int) -> tuple[keras.Model, keras.Model]:
        """The device's model and the server's, with only the first `channels`."""
        encoder = LCFCEncoder.from_config(self._encoder.get_config() | {"channels": channels})
        decoder = LCFCDecoder.from_config(self._decoder.get_config())
        code = layers.Rescaling(TOP, name="to_wire")(encoder(self.front.output))
        received = keras.Input(code.shape[1:], name="received")
        answers = self.back(decoder(layers.Rescaling(1 / TOP, name="from_wire")(received)))
        for narrow, wide in ((encoder, self._encoder), (decoder, self._decoder)):
            for target, source in zip(narrow.weights, wide.weights, strict=True):
                target.assign(source.numpy()[tuple(map(slice, target.shape))])
        decoder.first_norm.moving_mean.assign_sub(_UNSENT * self._decoder.first.kernel.numpy()[0, 0, channels:].sum(0))
        return keras.Model(self.front.input, code, name="device"), keras.Model(received, answers, name="server")

    def _settings(self, channels: np.ndarray, bits: np.ndarray) -> list[np.ndarray]:
        kept, steps = np.arange(self.channels) < channels[:, None], 2 ** bits[:, None] - 1
        return [array[:, None, None].astype("float32") for array in (kept, steps)]


def _error(back: keras.Model, restored: Tensor, features: Tensor, sample: np.ndarray) -> Tensor:
    """The divergence of the answers, plus the relative errors halfway through `back` and at its pooled last map.

    The error at the cut itself is a poor guide: it spends bytes on what the later layers ignore.
    """
    graph = Graph(back)
    last = [node.name for node in graph.nodes.values() if len(node.shape) == 4][-1]
    inner = graph.rebuild(outputs=[choose_cut(back, 0.5), last, graph.outputs[0].name])
    halfway, last_map, answers = inner.outputs
    probe = keras.Model(inner.input, [halfway, ops.mean(last_map, (1, 2), keepdims=True), answers])
    (*ours, answers), (*theirs, wanted) = (probe(tensor, training=False) for tensor in (restored, features))
    error = softened_divergence(answers, wanted)
    for hint, target, values in zip(ours, theirs, probe.predict_on_batch(sample), strict=False):
        error += ops.mean(ops.square(hint - target), (1, 2, 3)) / (float(values.var((0, 1, 2)).mean()) or 1.0)
    return error


def _damped(errors: Tensor) -> Tensor:
    """The errors of a batch, each weighted down by its size.

    A deep network can turn a small change into an error a thousand times the usual one, and a step on that undoes
    the training of all other photos.
    """
    return errors / ops.stop_gradient(errors + ops.median(errors) + 1e-9)


def _surprise(code: Tensor, kept: Tensor, steps: Tensor) -> Tensor:
    """A smooth stand-in for the entropy of a sent value: it grows with the log of its levels from the middle."""
    span = ops.max(code, (1, 2, 3), keepdims=True) - ops.min(code, (1, 2, 3), keepdims=True)
    levels = (code - _UNSENT) * steps / (span + 1e-6)
    return ops.mean(ops.log1p(3 * ops.square(levels)) / 2, (1, 2, 3)) / ops.mean(kept)
