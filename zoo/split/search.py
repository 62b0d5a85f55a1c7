"""Finding the cut, stride, channels and bits that send the fewest bytes within an accuracy budget."""

import bisect
import math
from dataclasses import dataclass, field

import keras
import numpy as np

from zoo.costs import cost
from zoo.data.photos import Photos
from zoo.errors import ZooError
from zoo.graph.folding import fold

from .compressor import BITS, Compressor, Lessons
from .cutting import Cut, cuts, find_cut, halves
from .wire import Codec

_SHAPES_TRIED, _STRIDES = 2, (1, 2)
# The widest code has a value for every eight pixels. Past that, a WebP file is smaller.
_PIXELS_A_VALUE, _FEWEST_VALUES, _FEWEST_CHANNELS = 8, 2048, 4
_TRIAL_PHOTOS, _MOST_PHOTOS, _FINISHING_TIMES, _COPYING_TIMES = 600, 4000, 12, 3


@dataclass(frozen=True)
class Setting:
    cut: str
    stride: int
    channels: int
    bits: int
    bytes: float
    """The mean size of a message."""
    expected_loss: float
    """How much less the original believes in the split model's answers than in its own. If its probabilities are
    true, that is the accuracy lost, and it varies far less from photo to photo than a count of mistakes does."""
    divergence: float
    compressor: Compressor = field(repr=False, compare=False)


@dataclass(frozen=True)
class _Trial:
    cut: str
    compressor: Compressor
    tuning: Lessons

    def measure(self, channels: int, bits: int) -> Setting:
        (codes, answers), wanted = self.compressor.try_setting(self.tuning, channels, bits), self.tuning.answers[0]
        size = np.mean([len(Codec(code.shape, bits).encode(code)) for code in codes])
        loss = np.mean(wanted.max(axis=1) - wanted[np.arange(len(wanted)), answers.argmax(axis=1)])
        divergence = np.mean(np.sum(wanted * np.log((wanted + 1e-12) / (answers + 1e-12)), axis=1))
        figures = float(size), float(loss), float(divergence)
        return Setting(self.cut, self.compressor.stride, channels, bits, *figures, self.compressor)

    def with_values(self, count: int) -> Setting:
        channels = round(count / math.prod(self.compressor.code_shape))
        return self.measure(min(max(channels, 1), self.compressor.channels), 4)

    def bisect(self, budget: float) -> list[Setting]:
        """The settings met on the way to the fewest channels within the budget, for each number of bits."""
        met: list[Setting] = []
        for bits in BITS:

            def passes(channels: int, bits: int = bits) -> bool:
                met.append(self.measure(channels, bits))
                return met[-1].expected_loss <= budget

            bisect.bisect_left(self.compressor.ladder, True, key=passes)
        return met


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
) -> tuple[Setting, list[Setting]]:
    """The best setting, which is the closest one if none is within `budget`, and all that were measured in full."""
    keras.utils.set_random_seed(seed)
    rng, values = np.random.default_rng(seed), max(math.prod(train.size) // _PIXELS_A_VALUE, _FEWEST_VALUES)
    trials, folded = [], fold(model)
    for place, widths in _places(model, values, share, cut).items():
        front, back = halves(folded, place.name)
        lessons, scored = (Lessons(front, back, photos) for photos in (train.sample(_TRIAL_PHOTOS), tuning))
        if lessons.answers.min() < 0 or not np.allclose(lessons.answers.sum(axis=-1), 1, atol=1e-3):
            raise ZooError("expected a classifier that returns probabilities: end the model with a softmax")
        for stride, channels in widths.items():
            compressor = Compressor(front, back, channels, stride, lessons.read(np.arange(len(lessons))[:64])[0])
            compressor.learn_to_copy(lessons, _COPYING_TIMES * steps, rng)
            compressor.learn_to_answer(lessons, steps, rng)
            trials.append(_Trial(place.name, compressor, scored))

    # The best at a third of the widest code goes first. If it fails, the best at full width has its turn.
    leaders = [min(trials, key=lambda trial: trial.with_values(n).divergence) for n in (values // 3, values)]
    measured: list[Setting] = []
    for trial in dict.fromkeys(leaders):
        lessons = Lessons(trial.compressor.front, trial.compressor.back, train.sample(_MOST_PHOTOS), mirrored=True)
        trial.compressor.learn_to_answer(lessons, _FINISHING_TIMES * steps, rng)
        measured += trial.bisect(budget)
        if within := [setting for setting in measured if setting.expected_loss <= budget]:
            return min(within, key=lambda setting: setting.bytes), measured
    return min(measured, key=lambda setting: setting.divergence), measured


def _places(model: keras.Model, values: int, share: float, name: str | None) -> dict[Cut, dict[int, int]]:
    """The cuts to try, each with its widest code for each stride: the last cut of each of the smallest shapes."""
    total, by_shape = cost(model).total_madds, {}
    for cut in [find_cut(model, name)] if name else cuts(model):
        height, width, channels = cut.shape
        widths = {}
        for stride in _STRIDES:
            positions = math.ceil(height / stride) * math.ceil(width / stride)
            widest = min(channels, max(values // positions, _FEWEST_CHANNELS))
            if name or cut.share + positions * channels * (9 * channels + widest) / total <= share:
                widths[stride] = widest
        if widths:
            by_shape[cut.shape] = cut, widths
    if not by_shape:
        raise ZooError(f"{model.name} has no cut that leaves the device at most {share:.0%} of the work")
    return dict(by_shape[shape] for shape in sorted(by_shape, key=math.prod)[:_SHAPES_TRIED])
