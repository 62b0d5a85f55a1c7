"""What a model learns from in a run: target probabilities, a teacher's answers and feature maps, or identities."""

import keras
import numpy as np
from keras import layers, ops

from zoo.graph import Graph, Node, Tensor
from zoo.layers import BatchHardTriplet
from zoo.reid import evaluate
from zoo.reid.training import SMOOTHING
from zoo_layers.graph import Visit

from .fused_norm import with_fused_norms

_HINT_STRIDES = (8, 16, 32)


def any_size(model: keras.Model, *outputs: str, visit: Visit = Node.call) -> keras.Model:
    """The model up to its logits, or to `outputs`, for images of any size."""
    return Graph(model).rebuild(visit, inputs={"photo": (None, None, 3)}, outputs=outputs or ["logits"])


class Lesson:
    """Cross-entropy with the targets of each batch, which are probabilities.

    Attributes:
        network: from images to what `score` takes.
        trained: from images to what `loss` takes.
        extras: layers with weights that are not the model's.
    """

    def __init__(self, model: keras.Model) -> None:
        self.network = self.trained = with_fused_norms(any_size(model))
        self.extras: list[layers.Layer] = []

    def loss(self, targets: Tensor, outputs: Tensor) -> Tensor:
        return ops.categorical_crossentropy(targets, outputs, from_logits=True)

    def score(self, outputs: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return {"accuracy": float(np.mean(outputs.argmax(axis=1) == labels))}

    def finish(self) -> None:
        """Leave the model's own weights ready for use, after the last step."""


class TaughtLesson(Lesson):
    """Cross-entropy with a teacher's answers, and hints. The targets of each batch are the weight of the hints.

    A hint is the squared error of a linear guess at one of the teacher's feature maps, or of the logits.
    """

    def __init__(self, model: keras.Model, teacher: keras.Model) -> None:
        # Pooled features have a large mean, which would swamp the steps of the layer that reads them.
        self._norm = layers.BatchNormalization(momentum=0.95, center=False, scale=False)
        self._reader = Graph(model).nodes["pool"].users[0].op

        def visit(node: Node, inputs: list[Tensor]) -> Tensor:
            return node.call([self._norm(inputs[0])] if node.op is self._reader else inputs)

        student = with_fused_norms(any_size(model, "logits", *_last_maps(model), visit=visit))
        frozen = _Frozen(any_size(teacher, "logits", *_last_maps(teacher, layers.Add)))
        (logits, *maps), (answers, *wanted) = student.outputs, frozen(student.input)
        guessers = [layers.Conv2D(hint.shape[-1], 1, use_bias=False, kernel_initializer="zeros") for hint in wanted]
        guesses = [guess(tensor) for guess, tensor in zip(guessers, maps, strict=True)]
        hints = ops.mean(ops.square(_centred(logits - answers, -1)), -1) / ops.var(answers)
        for guess, hint in zip(guesses, wanted, strict=True):
            standard = _centred(hint, (0, 1, 2)) * ops.rsqrt(ops.var(hint, (0, 1, 2)) + 1e-6)
            hints += ops.mean(ops.square(_centred(guess, (0, 1, 2)) - standard), (1, 2, 3))
        entropy = super().loss(ops.softmax(answers), logits)
        self.network = keras.Model(student.input, logits)
        self.trained = keras.Model(student.input, ops.stack([entropy, hints], 1))
        self.extras = [self._norm, *guessers]

    def loss(self, targets: Tensor, outputs: Tensor) -> Tensor:
        return outputs[:, 0] + targets * outputs[:, 1]

    def finish(self) -> None:
        (mean, variance), (kernel, bias) = self._norm.get_weights(), self._reader.get_weights()
        kernel = kernel / np.sqrt(variance + self._norm.epsilon)[:, None]
        self._reader.set_weights([kernel, bias - mean @ kernel])


class EmbedderLesson(Lesson):
    """A lesson whose `network` returns vectors, which are scored by how well they rank people."""

    def score(self, outputs: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return {"mean_average_precision": evaluate(outputs, labels).mean_average_precision}


class IdentityLesson(EmbedderLesson):
    """The losses of `zoo.reid.trainer`. The targets of each batch are the numbers of its identities."""

    def __init__(self, model: keras.Model, identities: int) -> None:
        body = with_fused_norms(any_size(model, "neck", "embedding"))
        # SOAP's steps are in proportion to the weights, so these cannot start near zero.
        reader = layers.Dense(identities, use_bias=False, kernel_initializer=keras.initializers.RandomNormal(0, 0.02))
        self.network = keras.Model(body.input, body.outputs[0])
        self.trained = keras.Model(body.input, ops.concatenate([reader(body.outputs[0]), body.outputs[1]], 1))
        self.extras, self._identities = [reader], identities

    def loss(self, targets: Tensor, outputs: Tensor) -> Tensor:
        logits, features = ops.split(outputs, [self._identities], 1)
        wanted = ops.one_hot(ops.cast(targets, "int32"), self._identities)
        entropy = keras.losses.categorical_crossentropy(wanted, logits, True, SMOOTHING)
        return entropy + BatchHardTriplet().call(targets, features)


class _Frozen(layers.Layer):
    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self.model = model
        self.trainable = False

    def call(self, images: Tensor) -> list[Tensor]:
        return [ops.stop_gradient(tensor) for tensor in self.model(images, training=False)]


def _last_maps(model: keras.Model, kind: type = layers.Layer) -> list[str]:
    """For each stride of a hint, the last feature map between two blocks that a layer of that kind makes."""
    graph = Graph(model)
    maps = [node for node, cut in zip(graph.nodes.values(), graph.cuts(), strict=True) if cut and len(node.shape) == 4]
    by_stride = {model.input_shape[1] / node.shape[1]: node.name for node in maps if isinstance(node.op, kind)}
    return [by_stride[stride] for stride in _HINT_STRIDES]


def _centred(tensor: Tensor, axis: int | tuple[int, ...]) -> Tensor:
    return tensor - ops.mean(tensor, axis, keepdims=True)
