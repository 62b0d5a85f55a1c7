"""Fitting a linear classifier to features that were computed once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from zoo.data.store import RowStore

USUAL_PENALTY = 30.0
_MOST_ITERATIONS = 100


@dataclass(frozen=True)
class Head:
    kernel: np.ndarray
    bias: np.ndarray

    def __call__(self, features: RowStore) -> np.ndarray:
        return special.softmax(np.concatenate([x @ self.kernel + self.bias for _, x in features.blocks()]), axis=1)


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each photo, of mean 1, that makes every class count the same."""
    weights = 1 / np.bincount(labels)[labels]
    return (weights / weights.mean()).astype("float32")


def fit_head(
    features: RowStore,
    labels: np.ndarray,
    classes: int,
    penalty: float,
    watch: Callable[[Head], None] | None = None,
) -> Head:
    """Logistic regression with balanced classes, by L-BFGS. `penalty` is the prior's precision on a weight."""
    mean = np.sum([x.sum(axis=0) for _, x in features.blocks()], axis=0) / len(labels)
    squares = sum(float(np.square(x - mean).sum()) for _, x in features.blocks())
    scale = (squares / len(labels) / len(mean)) ** 0.5 or 1.0
    weights, decay = balancing_weights(labels) / len(labels), penalty / len(labels)

    def as_head(flat: np.ndarray) -> Head:
        table = flat.reshape(-1, classes).astype("float32")
        return Head(table[1:] / scale, table[0] - mean @ table[1:] / scale)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        table = flat.reshape(-1, classes).astype("float32")
        loss, gradient = decay / 2 * float(np.sum(table[1:] ** 2)), np.zeros(table.shape)
        for place, x in features.blocks():
            x -= mean
            logs = special.log_softmax(x @ table[1:] / scale + table[0], axis=1)
            right = np.arange(len(x)), labels[place]
            errors = np.exp(logs)
            errors[right] -= 1
            errors *= weights[place, None]
            loss -= float(weights[place] @ logs[right])
            gradient += np.vstack([errors.sum(axis=0), x.T @ errors / scale])
        gradient[1:] += decay * table[1:]
        return loss, gradient.ravel()

    result = optimize.minimize(
        loss_and_gradient,
        np.zeros((len(mean) + 1) * classes),
        jac=True,
        method="L-BFGS-B",
        callback=(lambda flat: watch(as_head(flat))) if watch else None,
        options={"maxiter": _MOST_ITERATIONS, "ftol": 1e-5},
    )
    return as_head(result.x)
