"""The batch-hard triplet loss (Hermans, Beyer and Leibe, 2017)."""

from typing import Any

import keras
from keras import ops

Tensor = Any


@keras.saving.register_keras_serializable("zoo")
class BatchHardTriplet(keras.losses.Loss):
    """For each embedding: the distance to the farthest of its identity, less that to the nearest of another.

    The targets are identity numbers. An embedding costs nothing once that difference is below `-margin`,
    or if its batch has no second one of its identity, or none of another.

    >>> float(BatchHardTriplet(margin=0.5)([0, 0, 1, 1], [[0.0], [1.0], [2.0], [3.0]]))
    0.25
    """

    def __init__(self, margin: float = 0.3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.margin = margin

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if len(y_pred.shape) != 2:
            raise ValueError(f"Expected one embedding a row. Received a tensor of shape {y_pred.shape}.")
        # Without their mean, the squares below are small and lose less to rounding.
        vectors = y_pred - ops.mean(y_pred, axis=0)
        lengths = ops.sum(ops.square(vectors), axis=1)
        squares = lengths[:, None] + lengths[None, :] - 2 * ops.matmul(vectors, ops.transpose(vectors))
        distances = ops.sqrt(ops.maximum(squares, 1e-12))  # the root has no gradient at zero
        same = ops.equal(ops.reshape(y_true, (-1, 1)), ops.reshape(y_true, (1, -1)))
        farthest = ops.max(ops.where(same, distances, 0.0), axis=1)
        nearest = ops.min(ops.where(same, ops.max(distances), distances), axis=1)
        valid = ops.logical_and(ops.count_nonzero(same, axis=1) > 1, ops.logical_not(ops.all(same, axis=1)))
        return ops.where(valid, ops.relu(farthest - nearest + self.margin), 0.0)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"margin": self.margin}
