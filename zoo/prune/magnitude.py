"""`zoo.prune.Magnitude`: TFMOT's magnitude pruning, which refuses Keras 3 models, as a Keras 3 callback."""

import functools
import os
from typing import Any

import keras
import numpy as np

from zoo.errors import ZooError
from zoo.graph import Graph
from zoo_layers import FLGC

_LEGACY_SWITCH = "TF_USE_LEGACY_KERAS"


@functools.cache
def tfmot_sparsity() -> Any:
    """`tfmot.sparsity.keras`, imported without its side effect of switching the process to legacy Keras."""
    import tensorflow as tf

    _ = tf.keras.layers  # `tf.keras` chooses its Keras on first use
    earlier = os.environ.get(_LEGACY_SWITCH)
    try:
        import tensorflow_model_optimization as tfmot
    finally:
        os.environ.pop(_LEGACY_SWITCH, None)
        if earlier is not None:
            os.environ[_LEGACY_SWITCH] = earlier
    return tfmot.sparsity.keras


class Magnitude(keras.callbacks.Callback):
    """Zeroes the smallest weights of every trainable convolution and dense kernel, by a TFMOT schedule.

    The zeros are in the kernels after every step, so they survive saving and export. Depthwise
    kernels stay whole. The schedule's steps are batches, counted over every `fit` that uses this callback.

    >>> schedule = zoo.prune.PolynomialDecay(0.0, 0.8, begin_step=0, end_step=1000)
    >>> model.fit(train, epochs=10, callbacks=[zoo.prune.Magnitude(schedule)])
    """

    def __init__(self, schedule: Any) -> None:
        super().__init__()
        if not isinstance(schedule, tfmot_sparsity().PruningSchedule):
            raise ZooError(f"expected a schedule such as zoo.prune.PolynomialDecay(...), received {schedule!r}")
        self.schedule = schedule
        self._step = 0
        self._masks: dict[int, np.ndarray] = {}

    def on_train_begin(self, logs: Any = None) -> None:
        ops = {id(node.op): node.op for node in Graph(self.model).nodes.values()}.values()
        self._layers = [op for op in ops if isinstance(op, _PRUNABLE) and op.trainable]
        if not self._layers:
            raise ZooError(f"{self.model.name} has no trainable convolution or dense layer to prune")
        self._batch = -1

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._batch = -1

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        _ = self.model  # on JAX, this brings the variables up to date
        steps = range(self._step, self._step + batch - self._batch)
        self._step, self._batch = steps.stop, batch
        due = [step for step in steps if self.schedule(step)[0]]
        for layer in self._layers:
            kernel = layer.pointwise_kernel if isinstance(layer, keras.layers.SeparableConv2D) else layer.kernel
            if due:
                values = kernel.numpy() * self._masks.get(id(layer), 1)
                inside = np.broadcast_to(layer.get_mask() if isinstance(layer, FLGC) else True, values.shape)
                self._masks[id(layer)] = np.zeros(values.shape, "float32")
                self._masks[id(layer)][inside] = _pruned(values[inside], self.schedule, due[-1]) != 0
            if id(layer) in self._masks:
                kernel.assign(kernel * self._masks[id(layer)])


_PRUNABLE = (keras.layers.Conv2D, keras.layers.Conv2DTranspose, keras.layers.SeparableConv2D, keras.layers.Dense)


def _pruned(values: np.ndarray, schedule: Any, step: int) -> np.ndarray:
    """What TFMOT makes of some weights at a step, by way of a legacy layer that only holds them."""
    sparsity = tfmot_sparsity()
    import tensorflow as tf
    import tf_keras

    weights = tf.Variable(values)

    class Holder(tf_keras.layers.Layer, sparsity.PrunableLayer):  # type: ignore[name-defined]
        def get_prunable_weights(self) -> list[Any]:
            return [weights]

    wrapper = sparsity.prune_low_magnitude(Holder(), pruning_schedule=schedule)
    wrapper.build((1,))
    wrapper.pruning_step.assign(step)
    wrapper.pruning_obj.conditional_mask_update()
    wrapper.pruning_obj.weight_mask_op()
    return weights.numpy()
