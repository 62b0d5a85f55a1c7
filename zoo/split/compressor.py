"""Training one compressor that works at every number of channels and bits, with the network frozen.

Each training photo keeps only a random number of the first channels, at random bits. So the channels
come out in order of worth, and the search can try any setting without training again.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from zoo.data.photos import Photos
from zoo.graph import Graph
from zoo.progress import progress
from zoo.training.activations import Activations
from zoo.training.distillation import softened_divergence
from zoo.training.geometry import geometry_of
from zoo.training.soap import Soap
from zoo_layers import LCFCDecoder, LCFCEncoder
from zoo_layers.lcfc import quantize

from .start import start_from_components
from .wire import TOP, Codec

Tensor = Any

BITS = (2, 3, 4, 6, 8)
_BIT_CHANCES = (0.25, 0.3, 0.25, 0.1, 0.1)
_BATCH = 16
_RATE, _FEATURE_WEIGHT = 0.005, 1.0
# What stands in for a dropped channel: the middle of the sigmoid.
_UNSENT = 0.5


class Lessons:
    """The features of some photos at a cut, and the original's answers. Both are computed once."""

    def __init__(self, front: keras.Model, back: keras.Model, photos: Photos, mirrored: bool = False) -> None:
        activations = Activations(front, photos, mirrored)
        self.views = activations.views
        self.answers = np.array([activations.through(back, view) for view in range(len(self.views))])

    def __len__(self) -> int:
        return self.answers.shape[1]

    def batches(self) -> list[np.ndarray]:
        return np.array_split(np.arange(len(self)), math.ceil(len(self) / _BATCH))

    def read(self, rows: np.ndarray, view: int = 0) -> tuple[np.ndarray, np.ndarray]:
        return self.views[view].read(rows), self.answers[view, rows]

    def losses(self, answers: np.ndarray) -> np.ndarray:
        """How much less the original believes in each of `answers` than in its own.

        If the original's probabilities are true, that is the accuracy lost.
        """
        wanted = self.answers[0]
        return wanted.max(axis=1) - wanted[np.arange(len(wanted)), answers.argmax(axis=1)]


class Compressor:
    """An encoder and decoder of at most `channels` between `front` and `back`, for features like those of `lessons`."""

    def __init__(self, front: keras.Model, back: keras.Model, channels: int, stride: int, lessons: Lessons) -> None:
        sample = lessons.read(lessons.batches()[0])[0]
        self.front, self.back, self.channels, self.stride = front, back, channels, stride
        features, kept, steps = inputs = [
            keras.Input(shape) for shape in (sample.shape[1:], (1, 1, channels), (1, 1, 1))
        ]
        code, restored = self._build(features, kept, steps, lessons)
        error = ops.mean(ops.square(restored - features), (1, 2, 3)) / (float(sample.var()) or 1.0)
        answers = back(restored, training=False)
        self._student = keras.Model(inputs, ops.concatenate([answers, error[:, None]], 1))
        self._tester = keras.Model(inputs, [code, answers])
        self.code_shape = code.shape[1:3]
        # From an eighth of the channels to all of them, in steps of up to a quarter.
        ladder = np.unique(np.geomspace(1, channels, 24).round().astype(int)).tolist()
        self.widths: list[int] = [count for count in ladder if count >= channels / 8]

    def _build(self, features: Tensor, kept: Tensor, steps: Tensor, lessons: Lessons) -> tuple[Tensor, Tensor]:
        """Make the layers and set `weights`. Returns the code, and the features that the server gets back from it."""
        *size, width = features.shape[1:]
        inner: dict[str, Any] = {"leaky": True, "hidden": max(width, self.channels)}
        relu = bool(lessons.read(lessons.batches()[0])[0].min() >= 0)
        self._encoder = LCFCEncoder(self.channels, self.stride, **inner, name="lcfc_encoder")
        self._decoder = LCFCDecoder(width, self.stride, size, relu=relu, **inner, name="lcfc_decoder")
        code = _UNSENT + (self._encoder(features) - _UNSENT) * kept
        restored = self._decoder(_UNSENT + (quantize(code, steps) - _UNSENT) * kept)
        start_from_components(self._encoder, self._decoder, (lessons.read(rows)[0] for rows in lessons.batches()))
        self.weights = [*self._encoder.weights, *self._decoder.weights]
        return code, restored

    def message_size(self, code: np.ndarray, bits: int) -> int:
        return len(Codec(code.shape, bits).encode(code))

    def learn(
        self, lessons: Lessons, steps: int, rng: np.random.Generator, only: tuple[int, int] | None = None
    ) -> None:
        """Learn to give the original's answers, at every setting or at `only` those channels and bits."""
        optimizer = Soap(_RATE, geometry_of(Graph(self._student)))
        optimizer.build(self._student.trainable_variables)
        self._student.compile(optimizer, _answer_loss)
        for step in progress(range(steps), "training the compressor"):
            features, answers = lessons.read(rng.integers(len(lessons), size=_BATCH), step % len(lessons.views))
            drawn = rng.choice(self.widths, _BATCH), rng.choice(BITS, _BATCH, p=_BIT_CHANCES)
            settings = self._settings(*(np.tile(only, (_BATCH, 1)).T if only else drawn))
            optimizer.prepare_step(step, steps, _RATE)
            self._student.train_on_batch([features, *settings], answers)

    def try_setting(self, lessons: Lessons, channels: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
        """What the device half would return for each photo, and the server's answers."""
        codes, answers = [], []
        for rows in lessons.batches():
            settings = self._settings(np.full(len(rows), channels), np.full(len(rows), bits))
            code, answer = self._tester.predict_on_batch([lessons.read(rows)[0], *settings])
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


def _answer_loss(wanted: Tensor, outputs: Tensor) -> Tensor:
    return softened_divergence(outputs[:, :-1], wanted) + _FEATURE_WEIGHT * outputs[:, -1]
