"""`zoo.MultiWorkerStrategy`."""

from typing import Any

import tensorflow as tf


class MultiWorkerStrategy(tf.distribute.MultiWorkerMirroredStrategy):
    """TensorFlow's `MultiWorkerMirroredStrategy`, which Keras 3's `fit` cannot use as it is.

    Keras asks it to reduce a whole tuple of tensors, and scalars along an axis. It refuses both.
    """

    def reduce(self, reduce_op: Any, value: Any, axis: int | None) -> Any:
        reduce = super().reduce

        def reduced(part: Any) -> Any:
            return reduce(reduce_op, part, None if self.experimental_local_results(part)[0].shape == () else axis)

        return tf.nest.map_structure(reduced, value)
