"""Batch normalisation as TensorFlow's one fused operation. Keras spells it out in a dozen passes over the tensor."""

import keras

from zoo.graph import Graph, Node, Tensor
from zoo.layers import BatchNorm


class _Fused(keras.layers.Layer):
    def __init__(self, norm: BatchNorm) -> None:
        super().__init__(name=norm.name)
        self.norm = norm

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        import tensorflow as tf

        norm = self.norm
        if not training:
            return norm(inputs)
        outputs, *moments = tf.compat.v1.nn.fused_batch_norm(inputs, norm.gamma, norm.beta, epsilon=norm.epsilon)
        for moving, moment in zip((norm.moving_mean, norm.moving_variance), moments, strict=True):
            moving.assign(moving * norm.momentum + moment * (1 - norm.momentum))
        return outputs

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


def with_fused_norms(model: keras.Model) -> keras.Model:
    """A model that trains the weights of `model`, faster. On another back end it is `model` itself."""

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        fusable = type(node.op) is BatchNorm and len(node.shape) == 4
        return _Fused(node.op)(inputs[0]) if fusable else node.call(inputs)

    return Graph(model).rebuild(visit) if keras.backend.backend() == "tensorflow" else model
