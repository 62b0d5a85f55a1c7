"""Batch normalisation that is safe to fine-tune on a few photos."""

from typing import Any

import keras

from .versioning import Versioned


@keras.saving.register_keras_serializable("zoo")
class BatchNorm(Versioned, keras.layers.BatchNormalization):
    """`BatchNormalization` whose statistics can stay fixed while its scale and offset train.

    With `learn_statistics=False` the layer computes the same in training as in inference, so
    small batches cannot make the two drift apart.

    >>> layer = BatchNorm(learn_statistics=False)
    """

    def __init__(self, *, learn_statistics: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.learn_statistics = learn_statistics

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        return super().call(inputs, training=training and self.learn_statistics, mask=mask)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"learn_statistics": self.learn_statistics}
