"""The HTML report of a training run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data.images import resize
from zoo.evaluation import Evaluation
from zoo.reports import inline_image, render

from .history import History, Point

_MISTAKES = 18
_MATRIX_CLASSES = 25
_PLOT_WIDTH, _PLOT_HEIGHT = 340, 150


def training_report(summary: dict[str, Any], history: History, evaluation: Evaluation, train_labels: np.ndarray) -> str:
    names, confusion = evaluation.photos.class_names, evaluation.confusion
    wrong = confusion.sum(axis=0) + confusion.sum(axis=1) - 2 * confusion.diagonal()
    shown = np.sort(np.argsort(-wrong, kind="stable")[:_MATRIX_CLASSES])
    stages = [("Head", "iteration", history.head), ("Fine-tuning", "epoch", history.fine_tuning)]
    return render(
        "training.html",
        summary,
        history=history,
        classes=list(zip(evaluation.by_class, np.bincount(train_labels, minlength=len(names)), strict=True)),
        matrix=[(names[row], confusion[row, shown], max(1, confusion[row].sum())) for row in shown],
        plots=[_plot(*stage, measure) for stage in stages if stage[2] for measure in ("accuracy", "loss")],
        mistakes=[_mistake(evaluation, index) for index in evaluation.worst_mistakes(_MISTAKES)],
        width=_PLOT_WIDTH,
        height=_PLOT_HEIGHT,
    )


def _plot(stage: str, unit: str, points: Sequence[Point], measure: str) -> dict[str, Any]:
    values = np.array([[getattr(point, f"{side}_{measure}") for point in points] for side in ("train", "val")])
    if measure == "accuracy":
        low, high, form = min(0.9, np.floor(values.min() * 10) / 10), 1.0, "{:.0%}"
    else:
        low, high, form = 0.0, max(0.2, np.ceil(values.max() * 5) / 5), "{:.1f}"
    xs = np.linspace(0, _PLOT_WIDTH, len(points))
    lines = [
        list(zip(xs.round(1), ((high - row) / (high - low) * _PLOT_HEIGHT).round(1), strict=True)) for row in values
    ]
    ticks = [form.format(value) for value in (high, (high + low) / 2, low)]
    return {
        "title": f"{stage}: {measure}",
        "unit": unit,
        "count": len(points),
        "lines": lines,
        "ticks": ticks,
    }


def _mistake(evaluation: Evaluation, index: int) -> dict[str, Any]:
    photos = evaluation.photos
    return {
        "image": inline_image(resize(photos.pixels(np.array([index]))[0], 144)),
        "file": photos.paths[index].name,
        "label": photos.class_names[photos.labels[index]],
        "guess": photos.class_names[evaluation.guesses[index]],
        "score": float(evaluation.probabilities[index].max()),
    }
