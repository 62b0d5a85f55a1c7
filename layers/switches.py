"""Model-wide switches for what training may change."""

import keras

from .flgc import FLGC
from .normalization import BatchNorm


def set_learning(model: keras.Model, *, groups: bool | None = None, statistics: bool | None = None) -> None:
    """Let training change, or keep fixed, the FLGC groups and the `BatchNorm` statistics of a model.

    `None` leaves a switch as it is. Compile the model again afterwards.
    """
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            set_learning(layer, groups=groups, statistics=statistics)
        elif isinstance(layer, FLGC) and groups is not None:
            layer.learn_groups = groups
        elif isinstance(layer, BatchNorm) and statistics is not None:
            layer.learn_statistics = statistics
