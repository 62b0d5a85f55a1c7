"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each kernel's gradients."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

Tensor = Any

_MOMENTUM, _SQUARES_DECAY, _COVARIANCE_DECAY = 0.9, 0.99, 0.99
_DECAY_SHARE, _REFRESH_EVERY = 0.7, 50
# Longer sides cost more to rotate than they give back. The input side matters most: without
# normalisation layers, nothing else removes the mean and the correlation of a layer's inputs.
_LONGEST_INPUT_SIDE, _LONGEST_OUTPUT_SIDE = 640, 128


@dataclass
class Geometry:
    """How the optimiser treats one variable."""

    unit: np.ndarray
    """The size of a step at learning rate 1, for each element. Zero holds an element still."""
    groups: int = 0
    """The number of matrices in a kernel of shape (..., inputs, groups × outputs); 0 for plain Adam."""


class Soap(keras.optimizers.Optimizer):
    """Call `prepare_step` before each step. `geometry` is keyed by the `id` of a variable."""

    def __init__(self, learning_rate: float, geometry: dict[int, Geometry]) -> None:
        super().__init__(learning_rate=learning_rate, name="soap")
        self._geometry_of = geometry.__getitem__

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self._geometries, self._moments, self._sides = [], [], []
        for variable in variables:
            geometry = self._geometry_of(id(variable))
            shape = tuple(variable.shape)
            sides = {}
            if groups := geometry.groups:
                shape = (groups, int(np.prod(shape[:-1])), shape[-1] // groups)
                for axis, longest in ((1, _LONGEST_INPUT_SIDE), (2, _LONGEST_OUTPUT_SIDE)):
                    if shape[axis] <= longest:
                        covariance, basis = (self.add_variable((groups, shape[axis], shape[axis])) for _ in range(2))
                        basis.assign(np.tile(np.eye(shape[axis]), (groups, 1, 1)))
                        sides[axis] = [covariance, basis]
            self._geometries.append(geometry)
            self._moments.append([self.add_variable(shape), self.add_variable(shape)])
            self._sides.append(sides)

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        geometry, (momentum, squares), sides = (
            self._geometries[index],
            self._moments[index],
            self._sides[index],
        )
        gradient = gradient * geometry.unit
        if geometry.groups:
            groups, inputs, outputs = momentum.shape
            gradient = ops.transpose(ops.reshape(gradient, (inputs, groups, outputs)), (1, 0, 2))
        for axis, (covariance, _) in sides.items():
            product = ops.einsum("gio,gjo->gij" if axis == 1 else "gio,gip->gop", gradient, gradient)
            self.assign(covariance, covariance * _COVARIANCE_DECAY + product)
        for axis, (_, basis) in sides.items():
            gradient = ops.einsum("gij,gio->gjo", basis, gradient) if axis == 1 else ops.matmul(gradient, basis)

        count = ops.cast(self.iterations + 1, "float32")
        mean = momentum * _MOMENTUM + gradient * (1 - _MOMENTUM)
        square = squares * _SQUARES_DECAY + ops.square(gradient) * (1 - _SQUARES_DECAY)
        self.assign(momentum, mean)
        self.assign(squares, square)
        rate = learning_rate * ops.sqrt(1 - _SQUARES_DECAY**count) / (1 - _MOMENTUM**count)
        step = mean * ops.rsqrt(square + 1e-24)

        for axis, (_, basis) in sides.items():
            step = ops.matmul(basis, step) if axis == 1 else ops.einsum("gip,gop->gio", step, basis)
        if geometry.groups:
            step = ops.reshape(ops.transpose(step, (1, 0, 2)), variable.shape)
        self.assign_sub(variable, step * (rate * geometry.unit))

    def prepare_step(self, step: int, steps: int, peak_rate: float) -> None:
        """Set the rate for step `step` of `steps` (warm-up, hold, linear decay), and refresh the bases if due."""
        warm_up = min(1, (step + 1) / min(100, steps / 10))
        self.learning_rate = peak_rate * warm_up * min(1, (1 - step / steps) / _DECAY_SHARE)
        if step in (2, 5, 10, 20) or (step and step % _REFRESH_EVERY == 0):
            self._refresh_bases()

    def _refresh_bases(self) -> None:
        """Move to the current eigenvectors, and carry both moments over to them."""
        for (momentum, squares), sides in zip(self._moments, self._sides, strict=True):
            for axis, (covariance, basis) in sides.items():
                new = np.linalg.eigh(covariance.numpy())[1]
                turn = basis.numpy().transpose(0, 2, 1) @ new
                for moment, matrix in ((momentum, turn), (squares, turn**2)):
                    value = moment.numpy()
                    moment.assign(matrix.transpose(0, 2, 1) @ value if axis == 1 else value @ matrix)
                basis.assign(new)
