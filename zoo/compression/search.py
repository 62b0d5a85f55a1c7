"""Finding the mildest plans that reach a speed, by timing exported files."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from zoo.benchmark import benchmark
from zoo.costs import cost
from zoo.exporting.tflite import write_tflite
from zoo.graph import Graph

from .plans import Plan

# Plans aim a little past the target, so that they still reach it when timed again.
_MARGIN = 1.02
_CLOSE_ENOUGH = 0.95
_SIZE_STEP, _SMALLEST_SIDE = 8, 32
_RATIOS = [step / 40 for step in range(1, 37)]
_GROUPS = (2, 4, 8)

Ladder = list[tuple[float, Plan]]
"""Ever stronger plans, each with the share of the work that it is expected to leave."""


class Stopwatch:
    """The time that a plan takes, as a share of the original's. Each is exported and timed once."""

    def __init__(self, model: keras.Model, original: Path) -> None:
        self._model, self._original = model, original
        self._shares = {Plan(): 1.0}

    def __call__(self, plan: Plan) -> float:
        if plan not in self._shares:
            path = self._original.with_name("timed.tflite")
            write_tflite(plan.apply(self._model), path)
            self._shares[plan] = 1 / benchmark([self._original, path], 15)[1].speedup
        return self._shares[plan]


def find_plans(model: keras.Model, speedup: float, tools: Sequence[str], time: Callable[[Plan], float]) -> list[Plan]:
    """Each tool alone, and mixes in which the last tool makes up what the others leave."""
    target = 1 / (speedup * _MARGIN)
    sizes = _sizes(model) if "size" in tools else []
    full = math.prod(model.input_shape[1:3])

    def by_size(start: Plan) -> Plan:
        return mildest(start, [(math.prod(size) / full, replace(start, size=size)) for size in sizes], target, time)

    def by_channels(start: Plan) -> Plan:
        return mildest(start, [(1 - ratio, replace(start, ratio=ratio)) for ratio in _RATIOS], target, time)

    can_prune = "channels" in tools
    can_group = "groups" in tools and cost(Plan(groups=2).apply(model)).madds < cost(model).madds
    plans = [by_size(Plan()), by_channels(Plan()) if can_prune else Plan()]
    if can_group:
        plans.append(mildest(Plan(), [(1 / count, Plan(groups=count)) for count in _GROUPS], target, time))
    # In a mix the size goes half of the way. Pruning goes last, because its fine steps end nearest to the target.
    half = min(sizes, key=lambda size: abs(math.prod(size) / full - math.sqrt(target)), default=None)
    for groups in (1, 2) if can_group else (1,):
        plans.append(by_channels(Plan(half, groups=groups)) if can_prune else by_size(Plan(groups=groups)))
    if sizes and min(map(time, plans)) > target:
        plans.append(by_size(Plan(ratio=max(p.ratio for p in plans), groups=max(p.groups for p in plans))))
    unchanged = cost(model).total_madds
    return [plan for plan in dict.fromkeys(plans) if cost(plan.apply(model)).total_madds < unchanged]


def mildest(start: Plan, ladder: Ladder, target: float, time: Callable[[Plan], float]) -> Plan:
    """The first plan from `start` up the ladder whose time is within `target`, or the last if none is.

    A timing costs an export, so the next rung to try comes from a line through the last two.
    """
    if not ladder or time(start) <= target:
        return start
    works = np.array([work for work, _ in ladder])
    seen = [(0.0, 0.0), (1.0, time(start))]
    slow, fast = -1, len(ladder)
    while fast - slow > 1:
        (work0, time0), (work1, time1) = seen[-2:]
        expected = time1 + (works - work1) * max(0, (time1 - time0) / (work1 - work0))
        rung = int(np.clip(np.sum(expected > target), slow + 1, fast - 1))
        seen.append((works[rung], time(ladder[rung][1])))
        if _CLOSE_ENOUGH * target <= seen[-1][1] <= target:
            return ladder[rung][1]
        slow, fast = (rung, fast) if seen[-1][1] > target else (slow, rung)
    return ladder[min(fast, len(ladder) - 1)][1]


def _sizes(model: keras.Model) -> list[tuple[int, int]]:
    """The smaller inputs of the same proportions that the layers fit. After `Flatten` there are none."""
    height, width = model.input_shape[1:3]
    graph, shorter = Graph(model), min(height, width)
    sides = range((shorter - 1) // _SIZE_STEP * _SIZE_STEP, _SMALLEST_SIDE - 1, -_SIZE_STEP)
    return [size for side in sides if _fits(graph, size := (height * side // shorter, width * side // shorter))]


def _fits(graph: Graph, size: tuple[int, int]) -> bool:
    try:
        return bool(graph.rebuild(inputs={graph.inputs[0].name: (*size, 3)}).output_shape == graph.outputs[0].shape)
    except ValueError:
        return False
