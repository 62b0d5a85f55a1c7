"""Finding the cut, stride, channels and bits that send the fewest bytes within an accuracy budget."""

import bisect
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import keras
import numpy as np

from zoo.costs import cost
from zoo.data.photos import Photos
from zoo.divergence import check_probabilities, mean_divergence
from zoo.errors import ZooError
from zoo.graph.folding import fold
from zoo.training.checkpoints import restore_checkpoint, save_checkpoint

from .compressor import BITS, Compressor
from .cutting import Cut, cuts, find_cut, halves
from .lessons import Lessons

_SHAPES_TRIED, _STRIDES = 2, (1, 2)
# The widest code has a value for every eight pixels. Past that, a WebP file is smaller.
_PIXELS_A_VALUE, _FEWEST_VALUES, _FEWEST_CHANNELS = 8, 2048, 4
_TRIAL_PHOTOS, _MOST_PHOTOS = 600, 4000
_BROAD_TIMES, _FOCUSED_TIMES = 6, 20
# With thrift, three bits send less than two do without it, and lose less.
_FOCUSED_BITS, _THRIFT = {2: 0.1, 3: 0.6, 4: 0.3}, 1.0
# On a few photos no answer may change at all. On flowers the ratio is near 0.29.
_LEAST_LOSS_PER_DIVERGENCE = 0.25
# Where none is within the budget, a setting with this much more divergence than the closest counts as just as close.
_NEARLY = 1.1
# On a few hundred photos, the loss is about as uncertain as half of a one-point budget.
_AIM = 0.5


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
    checkpoint: Path = field(repr=False, compare=False)
    """The weights that it was measured with."""


@dataclass(frozen=True)
class _Trial:
    cut: str
    compressor: Compressor
    tuning: Lessons
    checkpoint: Path

    def divergence_with(self, values: int) -> float:
        channels = min(max(round(values / math.prod(self.compressor.code_shape)), 1), self.compressor.channels)
        return self._errors(self.compressor.try_setting(self.tuning, channels, 4)[1])[1]

    def finish(self, train: Photos, aim: float, steps: int, seed: int) -> list[Setting]:
        """Train at every setting, then near the width that is needed. Returns the settings measured after each."""
        compressor = self.compressor
        lessons = Lessons(compressor.front, compressor.back, train.sample(_MOST_PHOTOS), mirrored=True)
        broad, focused = (self.checkpoint.with_stem(f"{self.checkpoint.stem}_{name}") for name in ("long", "focused"))

        widths = compressor.widths
        _train_once(compressor, broad, lessons, _BROAD_TIMES * steps, np.random.default_rng([seed, 1]), widths)
        slope = self._loss_per_divergence()
        met = self._bisect(widths, BITS, aim, slope, broad)

        enough = min((s.channels for s in met if s.bits == 3 and s.expected_loss <= aim), default=compressor.channels)
        widths = [width for width in widths if enough / 2 <= width <= enough * 1.25]
        plan = _FOCUSED_TIMES * steps, np.random.default_rng([seed, 2]), widths, _FOCUSED_BITS, _THRIFT
        _train_once(compressor, focused, lessons, *plan)
        return met + self._bisect(widths, _FOCUSED_BITS, aim, slope, focused)

    def _bisect(
        self, widths: list[int], all_bits: Iterable[int], aim: float, slope: float, weights: Path
    ) -> list[Setting]:
        """The settings met on the way to the fewest channels that lose at most `aim`, for each number of bits."""
        met: list[Setting] = []
        for bits in all_bits:

            def passes(channels: int, bits: int = bits) -> bool:
                codes, answers = self.compressor.try_setting(self.tuning, channels, bits)
                size = fmean(self.compressor.message_size(code, bits) for code in codes)
                losses, divergence = self._errors(answers)
                figures = size, max(float(losses.mean()), slope * divergence), divergence
                met.append(
                    Setting(self.cut, self.compressor.stride, channels, bits, *figures, self.compressor, weights)
                )
                return met[-1].expected_loss <= aim

            bisect.bisect_left(widths, True, key=passes)
        return met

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
        return self.tuning.losses(answers), mean_divergence(self.tuning.answers, answers)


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

    trials: list[_Trial] = []
    folded = fold(model)
    for place, widths in _places(model, values, share, cut).items():
        front, back = halves(folded, place.name)
        lessons, scored = (Lessons(front, back, photos) for photos in (train.sample(_TRIAL_PHOTOS), tuning))
        check_probabilities(scored.answers)
        for stride, channels in widths.items():
            compressor, checkpoint = (
                Compressor(front, back, channels, stride, lessons),
                folder / f"{len(trials)}.checkpoint",
            )
            _train_once(compressor, checkpoint, lessons, steps, np.random.default_rng(seed), compressor.widths)
            trials.append(_Trial(place.name, compressor, scored, checkpoint))

    # The best at a third of the widest code goes first. If it fails, the best at full width has its turn.
    leaders = [min(trials, key=lambda trial: trial.divergence_with(count)) for count in (values // 3, values)]
    measured: list[Setting] = []
    for trial in dict.fromkeys(leaders):
        measured += trial.finish(train, _AIM * budget, steps, seed)
        if any(setting.expected_loss <= _AIM * budget for setting in measured):
            break
    best = choose(measured, budget)
    restore_checkpoint(best.checkpoint, best.compressor.weights)
    return best, measured


def choose(settings: list[Setting], budget: float) -> Setting:
    """The shortest that leaves a reserve of `budget`. Failing that, the shortest of the closest."""
    if within := [setting for setting in settings if setting.expected_loss <= _AIM * budget]:
        return min(within, key=lambda setting: setting.bytes)
    choices = [setting for setting in settings if setting.expected_loss <= budget] or settings
    limit = _NEARLY * min(setting.divergence for setting in choices)
    return min(choices, key=lambda setting: (max(setting.divergence, limit), setting.bytes))


def _train_once(compressor: Compressor, checkpoint: Path, *plan: Any) -> None:
    """`Compressor.learn` with the arguments in `plan`, unless `checkpoint` has the result."""
    if checkpoint.exists():
        restore_checkpoint(checkpoint, compressor.weights)
    else:
        compressor.learn(*plan)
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
