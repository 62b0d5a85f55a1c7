"""What a training run measured on its way."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Point:
    train_accuracy: float
    train_loss: float
    val_accuracy: float
    val_loss: float


@dataclass
class History:
    head: list[Point] = field(default_factory=list)
    """One point for each iteration of the head's fit."""
    fine_tuning: list[Point] = field(default_factory=list)
    """One point for each epoch."""
    fine_tuned: bool = False
    """Whether fine-tuning helped, and so was kept."""
    resumed_after: int = 0
    """The epochs that an interrupted run had finished."""


def accuracy_and_loss(probabilities: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    right = probabilities[np.arange(len(labels)), labels]
    return float(np.mean(probabilities.argmax(axis=1) == labels)), float(-np.log(right + 1e-12).mean())


def brier_score(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The squared error of the probabilities: steadier than accuracy or loss on a few photos.

    It is taken at the best of a few temperatures, so that being bold or timid does not count.
    """
    truth = np.eye(probabilities.shape[1])[labels]
    powers = (probabilities.astype("float64") ** power for power in (0.5, 0.7, 1, 1.4, 2))
    return min(float(np.sum((p / p.sum(axis=1, keepdims=True) - truth) ** 2) / len(labels)) for p in powers)
