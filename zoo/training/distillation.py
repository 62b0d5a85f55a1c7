"""Training a student to compute what a teacher does, on photos without labels."""

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from zoo.errors import ZooError
from zoo.graph import Graph, Node
from zoo.graph.folding import fold
from zoo.graph.relayout import PAD
from zoo_layers import Probabilities
from zoo_layers.replicas import replica_count, replica_mean, shared_out

from .activations import choose_cut
from .checkpoints import restore_checkpoint, save_checkpoint
from .matching import comparable, landmarks, last_pooling, same_layer, shared_prefix
from .soap import Soap
from .statistics import outputs_of
from .trainee import Trainee

Tensor = Any

_TEMPERATURE = 2.0
_FADE_SHARE, _HANDOVER_SHARE = 0.15, 0.6


class Distiller:
    """A distillation run of `steps` steps that can stop, save and go on.

    The early layers that student and teacher share stay frozen and run once for both. The loss is
    the divergence of the outputs plus the error of *hints*: inner tensors that the two models have
    under one name. FLGC layers are fitted to their dense form on `photos`, and the rest of that fades out. What
    the teacher makes of a batch is stored and drawn about `reuse` times, because the teacher costs
    as much as the student's whole step; `memory` bounds that store, in bytes.

    Batches come at the teacher's size. A student of another input size gets them resized, and learns
    the pooled features and the output that the teacher has at its own size.
    """

    def __init__(
        self,
        student: keras.Model,
        teacher: keras.Model,
        photos: np.ndarray,
        steps: int,
        rate: float = 0.01,
        reuse: int = 1,
        seed: int = 0,
        memory: int = 4_000_000_000,
    ) -> None:
        self.steps, self.rate, self.reuse, self.seed, self.memory = steps, rate, reuse, seed, memory
        self.step = 0
        self._trainee = Trainee(student)
        ours, theirs = Graph(student), Graph(teacher)
        if [node.shape[-1] for node in ours.outputs] != [theirs.outputs[0].shape[-1]]:
            raise ZooError(
                f"expected student and teacher to have one output of the same width, "
                f"received {student.output_shape} and {teacher.output_shape}"
            )
        self._size = None if student.input_shape == teacher.input_shape else student.input_shape[1:3]
        shared, local, pooled = _correspondence(student, ours, teacher)
        starts = [node for node in shared if any(user not in shared for user in node.users)]
        if not starts:
            raise ZooError("the student already computes what the teacher does: there is nothing to distil")
        self._starts = [node.name for node in starts]
        self._hints = local + pooled
        early, late = [*(shared[node].name for node in starts), *local], [*pooled, theirs.outputs[0].name]
        folded, photo = Graph(fold(teacher)), theirs.inputs[0]
        self._teachers = [
            folded.rebuild(inputs={photo.name: _any_size(photo)}, outputs=names)
            for names in ([early, late] if self._size else [early + late])
        ]
        self._is_classifier = _returns_probabilities(theirs)

        graph = self._trainee.graph
        self._tail = graph.rebuild(
            inputs={name: _any_size(graph.nodes[name]) for name in self._starts},
            outputs=[*self._hints, graph.outputs[0].name],
        )
        for layer in self._tail.layers:
            if type(layer) is layers.Dense and same_layer(ours.nodes.get(layer.name), theirs.nodes.get(layer.name)):
                layer.trainable = False
        self._outside_share = keras.Variable(1.0, trainable=False)
        self._fading = self._trainee.start_dense(
            self._view(photos), partial(outputs_of, teacher, photos), self._outside_share
        )
        self._objective = _Objective(self._tail, len(starts), self._is_classifier)
        self._objective.outside_share = self._outside_share
        self._optimizer = Soap(rate, self._trainee.geometry())
        self._optimizer.build(self._objective.trainable_variables)
        self._compile()

    def train(self, batches: Iterable[np.ndarray], until: int | None = None) -> Iterator[float]:
        """Take steps on batches of one size up to step `until`, yielding each step's loss."""
        targets = map(self._targets, batches)
        # A strategy holds in one thread only.
        drawn = self._replay(_ahead(targets) if replica_count() == 1 else targets)
        while self.step < min(until or self.steps, self.steps):
            progress = self.step / self.steps
            self._optimizer.prepare_step(self.step, self.steps, self.rate)
            self._fade(max(0.0, 1 - progress / _FADE_SHARE) ** 2)
            tensors = next(drawn)
            count = len(tensors[0])
            weights = np.tile(_loss_weights(len(self._hints), progress), (count, 1))
            loss = float(self._objective.train_on_batch(*shared_out(((weights, *tensors), np.zeros(count, "float32")))))
            if not np.isfinite(loss):
                raise ZooError(f"distillation diverged at step {self.step}: try a lower rate than {self.rate}")
            self.step += 1
            yield loss

    def write_back(self, photos: np.ndarray) -> None:
        """Give the student the weights learned so far, with its statistics measured on `photos`."""
        self._trainee.write_back({layer.name for layer in self._tail.layers if layer.trainable}, photos)

    def save(self, path: Path) -> None:
        save_checkpoint(path, self._state(), {"step": self.step})

    def restore(self, path: Path) -> None:
        """Go on from `save`. The distiller must have been made from the same student and teacher."""
        self.step = restore_checkpoint(path, self._state())["step"]

    def _fade(self, share: float) -> None:
        self._outside_share.assign(share)
        if self._fading and not share:
            self._fading = False
            self._trainee.end_fade()
            self._compile()

    def _compile(self) -> None:
        self._objective.compile(self._optimizer, loss=lambda _, losses: losses)
        # Keras would build the loss on the first batch, which it cannot do with one that is shared out.
        self._objective.compute_loss(y=ops.zeros(1), y_pred=ops.zeros(1))

    def _view(self, photos: np.ndarray) -> np.ndarray:
        """The photos as the student takes them."""
        photos = photos.astype("float32")
        return ops.convert_to_numpy(ops.image.resize(photos, self._size, antialias=True)) if self._size else photos

    def _state(self) -> list[keras.Variable]:
        return [*self._tail.trainable_variables, *self._optimizer.variables]

    def _targets(self, photos: np.ndarray) -> list[np.ndarray]:
        """The tail's inputs, the hints and the teacher's output, in the trainee's channel order."""
        pairs = zip(self._teachers, (self._view(photos), photos.astype("float32")), strict=False)
        *tensors, output = keras.tree.flatten([teacher.predict_on_batch(shared_out(view)) for teacher, view in pairs])
        for index, name in enumerate(self._starts + self._hints):
            layout = self._trainee.layouts[name]
            tensors[index] = np.take(tensors[index], layout, axis=-1)
            tensors[index][..., layout == PAD] = 0
        return [*tensors, output]

    def _replay(self, fresh: Iterator[list[np.ndarray]]) -> Iterator[list[np.ndarray]]:
        if self.reuse == 1:
            yield from fresh
            return
        rng = np.random.default_rng([self.seed, self.step])
        first = next(fresh)
        count = len(first[0])
        capacity = max(1, self.memory // sum(part.nbytes for part in first)) * count
        stores = [np.empty((capacity, *part.shape[1:]), part.dtype) for part in first]
        filled = 0
        for parts in itertools.chain([first], fresh):
            rows = np.arange(filled, filled + len(parts[0])) % capacity
            for store, part in zip(stores, parts, strict=True):
                store[rows] = part
            filled += len(rows)
            yield parts
            # Reuse starts gently, so that the first few batches are not drawn over and over.
            for _ in range(int((self.reuse - 1) * min(1, 2 * filled / capacity) + 0.5)):
                rows = rng.choice(min(filled, capacity), count, replace=False)
                yield [store[rows] for store in stores]


class _Objective(keras.Model):
    """The loss of each photo, from (the weights of its terms, the tail's inputs, its targets)."""

    def __init__(self, tail: keras.Model, starts: int, is_classifier: bool) -> None:
        super().__init__(name="objective")
        self.tail, self.starts, self.is_classifier = tail, starts, is_classifier
        self.built = True

    def call(self, inputs: tuple[Tensor, ...]) -> Tensor:
        weights, *tensors = inputs
        starts, (*hints, target) = tensors[: self.starts], tensors[self.starts :]
        *features, output = keras.tree.flatten(self.tail(starts if self.starts > 1 else starts[0], training=False))
        error = softened_divergence(output, target) if self.is_classifier else 10 * _relative_error(output, target)
        loss = weights[:, -1] * error
        for index, (feature, hint) in enumerate(zip(features, hints, strict=True)):
            loss = loss + weights[:, index] * _relative_error(feature, hint)
        return loss


def _correspondence(
    student: keras.Model, ours: Graph, teacher: keras.Model
) -> tuple[dict[Node, Node], list[str], list[str]]:
    """The nodes that stay frozen, the hints at the student's input size, and those at the teacher's."""
    theirs = Graph(teacher)
    shared, inner, pooled = shared_prefix(ours, theirs), landmarks(ours), []
    if student.input_shape != teacher.input_shape:
        # The last layers have to adapt to the new size, so they are neither frozen nor held to the old maps.
        place, cut = {name: index for index, name in enumerate(ours.nodes)}, choose_cut(student)
        shared = {node: twin for node, twin in shared.items() if place[node.name] <= place[cut]}
        inner = [node for node in inner if place[node.name] <= place[cut]]
        pooled = comparable(last_pooling(ours), ours, theirs)
        try:
            theirs = Graph(theirs.rebuild(inputs={theirs.inputs[0].name: student.input_shape[1:]}))
        except ValueError as error:
            raise ZooError(f"the teacher cannot take the student's input of {student.input_shape[1:]}") from error
    return shared, comparable([node for node in inner if node not in shared], ours, theirs), pooled


def _relative_error(value: Tensor, target: Tensor) -> Tensor:
    error = ops.reshape(ops.square(value - target), (ops.shape(target)[0], -1))
    variance = replica_mean(ops.mean(ops.square(target))) - ops.square(replica_mean(ops.mean(target)))
    return ops.sum(error, axis=1) / (ops.maximum(variance, 1e-12) * ops.cast(ops.shape(error)[1], "float32"))


def softened_divergence(probabilities: Tensor, target: Tensor) -> Tensor:
    ours, theirs = (ops.log_softmax(ops.log(p + 1e-30) / _TEMPERATURE) for p in (probabilities, target))
    return _TEMPERATURE**2 * ops.sum(ops.exp(theirs) * (theirs - ours), axis=-1)


def _loss_weights(hints: int, progress: float) -> np.ndarray:
    """The weights of the hints and the output. Inner hints give a quick start, then hand over to the output."""
    handed_over = min(1, progress / _HANDOVER_SHARE)
    weights = np.full(hints + 1, 0.1 + 4 * (1 - handed_over) ** 2, "float32")
    weights[-2:-1] = 2 + 2 * handed_over
    weights[-1] = 0.1 + 0.4 * handed_over
    return weights


def _ahead(items: Iterator[list[np.ndarray]]) -> Iterator[list[np.ndarray]]:
    """The same items, each made in another thread while the one before is in use."""
    item = next(items, None)
    with ThreadPoolExecutor(1) as thread:
        while item is not None:
            coming = thread.submit(next, items, None)
            yield item
            item = coming.result()


def _returns_probabilities(graph: Graph) -> bool:
    op = graph.outputs[0].op
    return (
        isinstance(op, Probabilities | layers.Softmax) or getattr(op, "activation", None) is keras.activations.softmax
    )


def _any_size(node: Node) -> tuple[int | None, ...]:
    return (None, None, node.shape[-1]) if len(node.shape) == 4 else node.shape[1:]
