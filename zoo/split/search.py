"""Finding the cut, stride, channels and bits that send the fewest bytes within an accuracy budget."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean

import keras
import numpy as np

from zoo.costs import cost
from zoo.data.photos import Photos
from zoo.divergence import check_probabilities, mean_divergence
from zoo.errors import ZooError
from zoo.graph.folding import fold
from zoo.training.checkpoints import restore_checkpoint, save_checkpoint

from .compressor import BITS, Compressor, Lessons
from .cutting import Cut, cuts, find_cut, halves

_SHAPES_TRIED, _STRIDES = 2, (1, 2)
# The widest code has a value for every eight pixels. Past that, a WebP file is smaller.
_PIXELS_A_VALUE, _FEWEST_VALUES, _FEWEST_CHANNELS = 8, 2048, 4
_TRIAL_PHOTOS, _MOST_PHOTOS, _FINISHING_TIMES = 600, 4000, 20
# On a few photos no answer may change at all. On flowers the ratio is near 0.29.
_LEAST_LOSS_PER_DIVERGENCE = 0.25
# Where none is within the budget, a setting with this much more divergence than the closest counts as just as close.
_NEARLY = 1.1
# A setting that is expected to lose the whole budget loses more than that on every second set of photos.
_AIM = 0.8


@dataclass(frozen=True)
class Setting:
    cut: str
    stride: int
    channels: int
    bits: int
    bytes: float
    """The mean size of a message."""
    expected_loss: float
    """The share of accuracy that it may cost."""
    divergence: float
    compressor: Compressor = field(repr=False, compare=False)


@dataclass(frozen=True)
class _Trial:
    cut: str
    compressor: Compressor
    tuning: Lessons

    def divergence_with(self, values: int) -> float:
        channels = min(max(round(values / math.prod(self.compressor.code_shape)), 1), self.compressor.channels)
        return self._errors(self.compressor.try_setting(self.tuning, channels, 4)[1])[1]

    def bisect(self, budget: float) -> list[Setting]:
        """The settings met on the way to the fewest channels within the budget, for each number of bits."""
        met: list[Setting] = []
        slope = self._loss_per_divergence()
        for bits in BITS:

            def passes(channels: int, bits: int = bits) -> bool:
                met.append(self._measure(channels, bits, slope))
                return met[-1].expected_loss <= budget

            bisect.bisect_left(self.compressor.widths, True, key=passes)
        return met

    def _measure(self, channels: int, bits: int, slope: float) -> Setting:
        codes, answers = self.compressor.try_setting(self.tuning, channels, bits)
        size = np.mean([self.compressor.message_size(code, bits) for code in codes])
        losses, divergence = self._errors(answers)
        figures = float(size), max(float(losses.mean()), slope * divergence), divergence
        return Setting(self.cut, self.compressor.stride, channels, bits, *figures, self.compressor)

    def _loss_per_divergence(self) -> float:
        """The ratio over many widths, with a margin of one standard error.

        A setting's own loss comes from the few photos whose answer changes, so among many settings one
        passes by luck. Its divergence comes from all photos, and both grow with the square of a small error.
        """
        tried = (self.compressor.try_setting(self.tuning, width, 3) for width in self.compressor.widths[::-2])
        losses, divergences = zip(*(self._errors(answers) for _, answers in tried), strict=True)
        by_photo = np.mean(losses, axis=0)
        loss = float(by_photo.mean() + by_photo.std() / math.sqrt(len(by_photo)))
        return max(loss / max(fmean(divergences), 1e-12), _LEAST_LOSS_PER_DIVERGENCE)

    def _errors(self, answers: np.ndarray) -> tuple[np.ndarray, float]:
        return self.tuning.losses(answers), mean_divergence(self.tuning.answers[0], answers)


def search(
    model: keras.Model,
    train: Photos,
    tuning: Photos,
    *,
    budget: float,
    share: float,
    cut: str | None,
    steps: int,
    seed: int,
    folder: Path,
) -> tuple[Setting, list[Setting]]:
    """The best setting, which is the closest one if none is within `budget`, and all that were measured in full.

    `folder` keeps each trained compressor, and may hold those of an interrupted run.
    """
    keras.utils.set_random_seed(seed)
    values = max(math.prod(train.size) // _PIXELS_A_VALUE, _FEWEST_VALUES)

    def finish(compressor: Compressor) -> None:
        lessons = Lessons(compressor.front, compressor.back, train.sample(_MOST_PHOTOS), mirrored=True)
        compressor.learn(lessons, _FINISHING_TIMES * steps, np.random.default_rng(seed))

    trials: list[_Trial] = []
    folded = fold(model)
    for place, widths in _places(model, values, share, cut).items():
        front, back = halves(folded, place.name)
        lessons, scored = (Lessons(front, back, photos) for photos in (train.sample(_TRIAL_PHOTOS), tuning))
        check_probabilities(lessons.answers[0])
        for stride, channels in widths.items():
            compressor = Compressor(front, back, channels, stride, lessons)
            begin = partial(Compressor.learn, lessons=lessons, steps=steps, rng=np.random.default_rng(seed))
            _train_once(compressor, begin, folder / f"{len(trials)}.checkpoint")
            trials.append(_Trial(place.name, compressor, scored))

    # The best at a third of the widest code goes first. If it fails, the best at full width has its turn.
    leaders = [min(trials, key=lambda trial: trial.divergence_with(count)) for count in (values // 3, values)]
    measured: list[Setting] = []
    for trial in dict.fromkeys(leaders):
        _train_once(trial.compressor, finish, folder / f"{trials.index(trial)}_long.checkpoint")
        measured += trial.bisect(_AIM * budget)
        if within := [setting for setting in measured if setting.expected_loss <= _AIM * budget]:
            return min(within, key=lambda setting: setting.bytes), measured
    choices = [setting for setting in measured if setting.expected_loss <= budget] or measured
    limit = _NEARLY * min(setting.divergence for setting in choices)
    return min(choices, key=lambda setting: (max(setting.divergence, limit), setting.bytes)), measured


def _train_once(compressor: Compressor, train: Callable[[Compressor], None], checkpoint: Path) -> None:
    if checkpoint.exists():
        restore_checkpoint(checkpoint, compressor.weights)
    else:
        train(compressor)
        save_checkpoint(checkpoint, compressor.weights, {})


def _places(model: keras.Model, values: int, share: float, name: str | None) -> dict[Cut, dict[int, int]]:
    """The cuts to try, each with its widest code for each stride: the last cut of each of the smallest shapes."""
    total, by_shape = cost(model).total_madds, {}
    for cut in [find_cut(model, name)] if name else cuts(model):
        height, width, channels = cut.shape
        widths = {}
        for stride in _STRIDES:
            positions = math.ceil(height / stride) * math.ceil(width / stride)
            widest = min(channels * stride**2, max(values // positions, _FEWEST_CHANNELS))
            left = math.inf if name else (share - cut.share) * total / positions
            options = min(channels, widest), widest
            if fitting := [count for count in options if max(channels, count) * (9 * channels + count) <= left]:
                widths[stride] = max(fitting)
        if widths:
            by_shape[cut.shape] = cut, widths
    if not by_shape:
        raise ZooError(f"{model.name} has no cut that leaves the device at most {share:.0%} of the work")
    return dict(by_shape[shape] for shape in sorted(by_shape, key=math.prod)[:_SHAPES_TRIED])
