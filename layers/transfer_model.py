"""The model that holds a new head on a frozen backbone."""

from typing import Any

import keras


@keras.saving.register_keras_serializable("zoo")
class TransferModel(keras.Model):
    """A Functional model in which `model.trainable = True` really unfreezes every layer.

    On TensorFlow, Keras skips an assignment that repeats the current value. A model that is
    trainable, but has frozen layers, would therefore ignore it.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "trainable":
            keras.layers.Layer.trainable.fset(self, value)
        else:
            super().__setattr__(name, value)
