"""What a compressor learns from and is judged on: the features of some photos at a cut."""

import math
from functools import cached_property

import keras
import numpy as np

from zoo.data.photos import Photos
from zoo.training.activations import Activations

BATCH = 16
_SPLICED_SHARE = 0.7


class Lessons:
    """The features and the original's answers are each computed once."""

    def __init__(self, front: keras.Model, back: keras.Model, photos: Photos, mirrored: bool = False) -> None:
        self._activations, self._back = Activations(front, photos, mirrored), back

    def __len__(self) -> int:
        return len(self._activations.labels)

    @cached_property
    def answers(self) -> np.ndarray:
        return self._activations.through(self._back)

    def batches(self) -> list[np.ndarray]:
        """The rows of each batch."""
        return np.array_split(np.arange(len(self)), math.ceil(len(self) / BATCH))

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self._activations.views[0].read(rows)

    def sample(self, count: int) -> np.ndarray:
        """The features of up to `count` photos from all over the set."""
        return self.read(np.arange(0, len(self), math.ceil(len(self) / count)))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """A training batch, in which most maps have their top or their left from another photo.

        The original is sure of the photos that it was trained on, and has doubts about these, as about new ones.
        """
        views = self._activations.views
        features = views[rng.integers(len(views))].read(rng.integers(len(self), size=BATCH))
        for ours, other in zip(features, np.roll(features, 1, axis=0), strict=True):
            if rng.random() < _SPLICED_SHARE:
                axis = rng.integers(2)
                lines = round(rng.uniform(0.25, 0.75) * len(ours.swapaxes(0, axis)))
                ours.swapaxes(0, axis)[:lines] = other.swapaxes(0, axis)[:lines]
        return features

    def losses(self, answers: np.ndarray) -> np.ndarray:
        """How much less the original believes in each of `answers` than in its own.

        If the original's probabilities are true, that is the accuracy lost.
        """
        return self.answers.max(axis=1) - self.answers[np.arange(len(self)), answers.argmax(axis=1)]
