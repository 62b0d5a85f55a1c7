"""Fitting a linear classifier to features that were computed once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

_MOST_ITERATIONS = 100


@dataclass(frozen=True)
class Head:
    kernel: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return special.softmax(features @ self.kernel + self.bias, axis=1)


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each photo, of mean 1, that makes every class count the same."""
    weights = 1 / np.bincount(labels)[labels]
    return (weights / weights.mean()).astype("float32")


def fit_head(
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    penalty: float,
    watch: Callable[[Head], None] | None = None,
) -> Head:
    """Logistic regression with balanced classes, by L-BFGS. `penalty` is the prior's precision on a weight."""
    mean = features.mean(axis=0)
    x = features - mean
    scale = float(np.sqrt(np.mean(x**2))) or 1.0
    x /= scale
    weights, rows = balancing_weights(labels) / len(labels), np.arange(len(labels))
    decay = penalty / len(labels)

    def as_head(flat: np.ndarray) -> Head:
        table = flat.reshape(-1, classes).astype("float32")
        return Head(table[1:] / scale, table[0] - mean @ table[1:] / scale)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        table = flat.reshape(-1, classes).astype("float32")
        logs = special.log_softmax(x @ table[1:] + table[0], axis=1)
        errors = np.exp(logs)
        errors[rows, labels] -= 1
        errors *= weights[:, None]
        loss = decay / 2 * np.sum(table[1:] ** 2) - weights @ logs[rows, labels]
        return float(loss), np.vstack([errors.sum(axis=0), x.T @ errors + decay * table[1:]]).ravel().astype("float64")

    result = optimize.minimize(
        loss_and_gradient,
        np.zeros((x.shape[1] + 1) * classes),
        jac=True,
        method="L-BFGS-B",
        callback=(lambda flat: watch(as_head(flat))) if watch else None,
        options={"maxiter": _MOST_ITERATIONS, "ftol": 1e-5},
    )
    return as_head(result.x)
