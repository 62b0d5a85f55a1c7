"""Training under `tf.distribute`, where each replica sees only its part of a batch.

Under `keras.distribution` every operation sees the whole batch, so nothing here is needed.
"""

from typing import Any

import keras
import numpy as np

Tensor = Any


def _strategy() -> Any:
    import tensorflow as tf

    return tf.distribute.get_strategy()


def replica_count() -> int:
    return _strategy().num_replicas_in_sync if keras.backend.backend() == "tensorflow" else 1


def replica_mean(tensor: Tensor) -> Tensor:
    """Within a step, the mean of what each replica has."""
    if replica_count() == 1:
        return tensor
    import tensorflow as tf

    return tf.distribute.get_replica_context().all_reduce("MEAN", tensor)


def shared_out(batch: Any) -> Any:
    """A batch for `train_on_batch` or `predict_on_batch`, which would otherwise give every replica all of it."""
    if (count := replica_count()) == 1:
        return batch

    def part_of(array: np.ndarray) -> Tensor:
        parts = [keras.ops.convert_to_tensor(part) for part in np.split(array, count)]
        return _strategy().experimental_distribute_values_from_function(lambda at: parts[at.replica_id_in_sync_group])

    return keras.tree.map_structure(part_of, batch)
