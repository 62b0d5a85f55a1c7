"""Batch normalisation that is safe to fine-tune on a few photos."""

from typing import Any

import keras

from .replicas import replica_count
from .versioning import Versioned


@keras.saving.register_keras_serializable("zoo")
class BatchNorm(Versioned, keras.layers.BatchNormalization):
    """`BatchNormalization` whose statistics can stay fixed while its scale and offset train.

    With `learn_statistics=False` the layer computes the same in training as in inference, so
    small batches cannot make the two drift apart. Under `tf.distribute` the statistics are those of
    the whole batch, as on one device.

    >>> layer = BatchNorm(learn_statistics=False)
    """

    def __init__(self, *, learn_statistics: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.learn_statistics = learn_statistics

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        return super().call(inputs, training=training and self.learn_statistics, mask=mask)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"learn_statistics": self.learn_statistics, "synchronized": self._synchronized}

    @property
    def synchronized(self) -> bool:
        return self._synchronized or replica_count() > 1

    @synchronized.setter
    def synchronized(self, value: bool) -> None:
        self._synchronized = value
