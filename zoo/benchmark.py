"""Timing TFLite files turn about, so that a busy machine slows them all alike."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.files import PathLike
from zoo.progress import progress
from zoo.runtime import TFLiteRunner

_RUNS_A_TURN = 5


@dataclass(frozen=True)
class Timing:
    bytes: int
    milliseconds: float
    speedup: float
    """How many times as fast as the first file: the median over the rounds."""
    speedup_low: float
    speedup_high: float
    """The 10th and 90th percentiles of the same."""


def benchmark(paths: Sequence[PathLike], rounds: int = 50, threads: int = 1) -> list[Timing]:
    """Time each file in LiteRT. A turn is one run to warm the caches, then the median of a few."""
    runners = [TFLiteRunner(path, threads) for path in paths]
    for runner in runners:
        runner.set_input(np.random.default_rng(0).uniform(0, 255, runner.shape))
    times = np.empty((rounds, len(paths)))
    for number in progress(range(rounds), "timing"):
        for index in np.roll(range(len(paths)), number):
            times[number, index] = np.median([_time(runners[index]) for _ in range(1 + _RUNS_A_TURN)][1:])
    low, middle, high = np.percentile(times[:, :1] / times, [10, 50, 90], axis=0).tolist()
    return [
        Timing(Path(path).stat().st_size, float(np.median(times[:, i]) * 1000), middle[i], low[i], high[i])
        for i, path in enumerate(paths)
    ]


def _time(runner: TFLiteRunner) -> float:
    start = time.perf_counter()
    runner.interpreter.invoke()
    return time.perf_counter() - start
