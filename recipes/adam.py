"""Adam with an L2 penalty in the gradient, as Luo et al. (2019) train an embedder."""

import math

import keras

from zoo.graph import Tensor

_PENALTY, _WARM_UP_SHARE = 5e-4, 0.08


class PenalizedAdam(keras.optimizers.Adam):
    """Keras's own `weight_decay` is decoupled, and at this size it does next to nothing."""

    def __init__(self, learning_rate: float) -> None:
        super().__init__(learning_rate, epsilon=1e-8)

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        super().update_step(gradient + _PENALTY * variable, variable, learning_rate)

    def prepare_step(self, step: int, steps: int, peak_rate: float) -> None:
        """Set the rate for step `step` of `steps`: a warm-up, and half a cosine."""
        warm_up = min(1, (step + 1) / (_WARM_UP_SHARE * steps))
        self.learning_rate = peak_rate * warm_up * (1 + math.cos(math.pi * step / steps)) / 2
