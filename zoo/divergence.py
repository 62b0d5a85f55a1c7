"""How far a changed classifier's probabilities are from the original's."""

import numpy as np

from zoo.errors import ZooError


def are_probabilities(outputs: np.ndarray) -> bool:
    return (
        outputs.ndim == 2 and outputs.shape[1] > 1 and outputs.min() >= 0 and np.allclose(outputs.sum(1), 1, atol=1e-3)
    )


def check_probabilities(outputs: np.ndarray) -> None:
    if not are_probabilities(outputs):
        raise ZooError("expected a classifier that returns probabilities: end the model with a softmax")


def mean_divergence(original: np.ndarray, changed: np.ndarray) -> float:
    """Kullback and Leibler's."""
    return float(np.sum(original * np.log((original + 1e-12) / (changed + 1e-12)), axis=1).mean())
