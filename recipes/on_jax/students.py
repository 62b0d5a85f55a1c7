"""One student: its settings, its state, and its step."""

import functools
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from keras import layers

from zoo.graph import Graph
from zoo.graph.folding import foldable
from zoo.layers import FLGC
from zoo.training.checkpoints import read_checkpoint, save_checkpoint
from zoo.training.matching import comparable, landmarks, last_pooling, shared_prefix

from .networks import Array, Part, Weights
from .steps import adam, lengths, orthogonalised

_FIRST_HINTS, _HANDOVER_SHARE, _WARM_UP_SHARE, _DECAY_SHARE = 10.0, 0.5, 0.02, 0.8


@dataclass(frozen=True)
class Settings:
    rate: float = 0.01
    muon: bool = True
    classifier: float = 0.1
    """The classifier's rate, as a share of `rate`."""
    hints: float = 1.0
    """The weight of the inner maps in the second half of the run."""
    features: float = 2.0
    """The weight of the last map, and of its mean."""
    temperature: float = 1.0
    fade: float = 0.15
    """The share of the run over which the weights outside the groups fade."""
    staged: bool = False
    """Whether the groups double one step at a time, with a fade for each."""
    mixed: float = 0.5
    """The share of the views that are made of two photos."""


class Student:
    """Trains the layers of `model` that are not simply the teacher's, from the teacher's tensors before them."""

    def __init__(self, model: keras.Model, teacher: Graph, settings: Settings) -> None:
        self.model, self.settings, graph = model, settings, Graph(model)
        given, hints = [graph.inputs[0].name], comparable(last_pooling(graph), graph, teacher)
        if graph.inputs[0].shape == teacher.inputs[0].shape:
            shared = shared_prefix(graph, teacher)
            given = [node.name for node in shared if any(user not in shared for user in node.users)]
            hints = comparable([node for node in landmarks(graph) if node not in shared], graph, teacher) + hints
        self.part = Part.of(graph, given, [*hints, "logits"])
        weights = _with_unit_filters(self.part)
        units = {name: np.sqrt(np.mean(np.square(next(iter(values.values()))))) for name, values in weights.items()}
        ends = {node.name: _fade_ends(node.op, settings) for node in self.part.nodes if type(node.op) is FLGC}
        constants = {name: np.float32(value) for name, value in asdict(settings).items()}
        self._constants = jax.device_put(constants | {"units": units, "ends": ends})
        zeros = [jax.tree.map(np.zeros_like, weights) for _ in range(2)]
        self._state = jax.device_put([weights, *zeros, np.float32(0)])

    @property
    def steps(self) -> int:
        return int(self._state[-1])

    def learn(self, taught: dict[str, Array], progress: float) -> Array:
        """Take a step on the teacher's tensors, when that share of the run is over. Returns the loss."""
        self._state, loss = _step(self.part, self._state, self._constants, self._needed(taught), progress)
        return loss

    def score(self, taught: dict[str, Array]) -> Array:
        """With only the weights inside the groups: the agreement, the divergence and the error of the features."""
        return _score(self.part, self._state[0], self._constants, self._needed(taught))

    def finished(self) -> keras.Model:
        for name, values in jax.device_get(self._state[0]).items():
            layer = self.part.graph.nodes[name].op
            for key, value in values.items():
                grouped = type(layer) is FLGC and key == "kernel"
                getattr(layer, key).assign(value * layer.get_mask() if grouped else value)
        return self.model

    def save(self, path: Path, progress: float) -> None:
        save_checkpoint(path, jax.device_get(jax.tree.leaves(self._state)), {"progress": progress})

    def restore(self, path: Path) -> float:
        """Returns the progress that was saved."""
        leaves, notes = read_checkpoint(path, jax.tree.leaves(self._state))
        self._state = jax.device_put(jax.tree.unflatten(jax.tree.structure(self._state), leaves))
        return notes["progress"]

    def _needed(self, taught: dict[str, Array]) -> dict[str, Array]:
        return {name: taught[name] for name in self.part.given + self.part.wanted}


def _with_unit_filters(part: Part) -> Weights:
    weights = part.weights()
    for conv, norm in foldable(part.graph).items():
        if conv.name in weights:
            length, values, epsilon = lengths(weights[conv.name]["kernel"]), weights[norm.name], norm.op.epsilon
            weights[conv.name]["kernel"] = weights[conv.name]["kernel"] / length
            mean, variance, length = values["moving_mean"], values["moving_variance"], length.ravel()
            if conv.op.use_bias:  # as after pruning. The normalisation takes it over.
                mean = mean - weights[conv.name]["bias"]
                weights[conv.name]["bias"] = np.zeros_like(mean)
            gamma = values["gamma"] * np.sqrt((variance + epsilon * length**2) / (variance + epsilon))
            values |= {"gamma": gamma, "moving_mean": mean / length, "moving_variance": variance / length**2}
    return weights


def _fade_ends(layer: FLGC, settings: Settings) -> np.ndarray:
    """For each weight, the share of the run by which it has faded. For those inside the groups that is never."""
    channels, filters = layer.get_groups()
    apart = np.log2(np.maximum(channels[:, None] ^ filters, 1)).astype(int)
    stage = np.ceil(np.log2(layer.group_count)) - apart if settings.staged else 1
    return np.where(layer.get_mask(), np.inf, settings.fade * stage).astype("float32")


def _shares(constants: dict[str, Any], progress: Array) -> dict[str, Array]:
    return {name: jnp.clip((end - progress) / constants["fade"], 0, 1) ** 2 for name, end in constants["ends"].items()}


def _outputs(
    part: Part, weights: Weights, shares: dict[str, Array], taught: dict[str, Array], training: bool
) -> tuple[dict[str, Array], Weights]:
    faded = weights | {name: {"kernel": weights[name]["kernel"] * share} for name, share in shares.items()}
    given = {name: taught[name] for name in part.given}
    if (photo := part.graph.inputs[0]).name in given:
        shape = (len(given[photo.name]), *photo.shape[1:])
        given[photo.name] = jax.image.resize(given[photo.name].astype("float32"), shape, "cubic", precision=None)
    return part.run(faded, given, "bfloat16", training)


def _divergence(logits: Array, answers: Array, temperature: Array) -> Array:
    ours, theirs = (jax.nn.log_softmax(x.astype("float32") / temperature) for x in (logits, answers))
    return temperature**2 * (jnp.exp(theirs) * (theirs - ours)).sum(-1).mean()


def _error(value: Array, hint: Array) -> Array:
    value, hint = value.astype("float32"), hint.astype("float32")
    return jnp.square(value - hint).mean() / (jnp.square(hint).mean() - jnp.square(hint.mean()))


@functools.partial(jax.jit, static_argnums=0)
def _score(part: Part, weights: Weights, constants: dict[str, Any], taught: dict[str, Array]) -> Array:
    got, _ = _outputs(part, weights, _shares(constants, 1.0), taught, False)
    agreement, pooled = jnp.mean(got["logits"].argmax(1) == taught["logits"].argmax(1)), part.wanted[-2]
    return jnp.stack([agreement, _divergence(got["logits"], taught["logits"], 1), _error(got[pooled], taught[pooled])])


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _step(
    part: Part, state: list[Any], constants: dict[str, Any], taught: dict[str, Array], progress: Array
) -> tuple[list[Any], Array]:
    (weights, means, squares, step), shares = state, _shares(constants, progress)

    def objective(weights: Weights) -> tuple[Array, Weights]:
        got, statistics = _outputs(part, weights, shares, taught, True)
        errors = [_error(got[name], taught[name]) for name in part.wanted[:-1]]
        inner = constants["hints"] + _FIRST_HINTS * jnp.maximum(1 - progress / _HANDOVER_SHARE, 0) ** 2
        hints = inner * sum(errors[:-2]) / max(1, len(errors) - 2) + constants["features"] * sum(errors[-2:])
        return hints + _divergence(got["logits"], taught["logits"], constants["temperature"]), statistics

    (loss, statistics), gradients = jax.value_and_grad(objective, has_aux=True)(weights)
    directions: Weights = {name: {} for name in weights}
    for name, values in gradients.items():
        for key in values.keys() - statistics.get(name, {}).keys():
            results = adam(values[key], means[name][key], squares[name][key], step + 1)
            directions[name][key], means[name][key], squares[name][key] = results

    mixers = {node.name: shares.get(node.name, 1) == 1 for node in part.nodes if isinstance(node.op, layers.Conv2D)}
    ahead = [(9 * means[name]["kernel"] + gradients[name]["kernel"]) * whole for name, whole in mixers.items()]
    for (name, whole), turned in zip(mixers.items(), orthogonalised(ahead), strict=True):
        direction = jnp.where(constants["muon"], turned, directions[name]["kernel"]) * whole
        directions[name]["kernel"] = direction * jax.lax.rsqrt(jnp.mean(jnp.square(lengths(direction))))

    rate = constants["rate"] * jnp.minimum(progress / _WARM_UP_SHARE, jnp.minimum(1, (1 - progress) / _DECAY_SHARE))
    for name, values in directions.items():
        unit = 1 if name in mixers else constants["units"][name] * (constants["classifier"] if name == "logits" else 1)
        moved = {key: weights[name][key] - rate * unit * direction for key, direction in values.items()}
        if name != "logits" and "kernel" in moved:
            moved["kernel"] /= lengths(moved["kernel"] * shares.get(name, 1))
        weights[name] = moved | statistics.get(name, {})
    return [weights, means, squares, step + 1], loss
