"""`zoo.load`: a model by name, with its weights and the head that the caller asks for."""

import importlib
from collections.abc import Mapping, Sequence
from numbers import Integral

import keras
from keras import layers

import zoo_weights
from zoo.errors import ZooError
from zoo.graph import Graph, Node, Tensor
from zoo_layers import Probabilities, TransferModel, set_learning

from . import weight_files
from .embedding import with_vectors, without_last_stride
from .registry import PRESETS, find_preset

_SMALLEST_INPUT = 32


def load(
    name: str,
    *,
    classes: int | Sequence[str] | None = None,
    include_top: bool = True,
    input_size: int | tuple[int, int] | None = None,
    weights: str | None = "pretrained",
) -> keras.Model:
    """Build a zoo model. It takes RGB in 0–255 and returns probabilities, or a unit vector if it is `reid_`.

    Args:
        name: one of `zoo.list_models()`.
        classes: a count or a list of labels. It puts a new head on a frozen backbone;
            `model.trainable = True` then fine-tunes it all.
        include_top: `False` ends the model at its last feature map.
        input_size: the side of the input, or (height, width).
        weights: "pretrained", or `None` for random weights.
    """
    preset = find_preset(name)
    if weights not in ("pretrained", None):
        raise ZooError(f'expected weights="pretrained" or None, received {weights!r}')
    if weights and not preset.weights:
        trained = ", ".join(other.name for other in PRESETS.values() if other.weights)
        raise ZooError(f"{name} has no trained weights; use weights=None to train it, or one of: {trained}")
    if classes is not None and not include_top:
        raise ZooError("classes asks for a head, and include_top=False for none: give only one of them")
    labels = _labels(classes) if classes is not None else preset.labels and zoo_weights.labels(preset.labels)

    architecture = importlib.import_module(f"zoo.models.{preset.architecture}")
    card = zoo_weights.card(name) if weights else None
    # Weights that were pruned bring the widths that are left.
    options = preset.options | (card or {}).get("options", {})
    backbone = architecture.backbone(_size(preset.input_size if input_size is None else input_size), **options)
    if card and "filters" in card:
        backbone = _narrowed(backbone, card["filters"])
    if not preset.labels:
        backbone = without_last_stride(backbone)
    if not include_top:
        model = keras.Model(backbone.input, backbone.output, name=name)
    else:
        model = with_head(backbone, labels, name, preset.embedding) if labels else with_vectors(backbone, name)
    if weights:
        trained_part = model if classes is None else keras.Model(model.input, model.get_layer("logits").input)
        if preset.hub:
            weight_files.load_timm(trained_part, preset.hub, architecture.timm_names(**options))
        elif card:
            weight_files.load_packed(trained_part, zoo_weights.FOLDER / f"{name}.npz", card["sha256"])
        set_learning(model, groups=False, statistics=False)
        if classes is not None:
            trained_part.trainable = False
            # From zero, the first steps on a few photos are not spent undoing a random guess.
            head = model.get_layer("logits").kernel
            head.assign(keras.ops.zeros(head.shape))
    return model


def with_head(backbone: keras.Model, labels: Sequence[str], name: str, embedding: int = 0) -> keras.Model:
    """A classifier on the feature map of `backbone`, whose layers it shares, through an `embedding` of that width."""
    pooled = layers.GlobalAveragePooling2D(name="pool")(backbone.output)
    if embedding:
        pooled = layers.Dense(embedding, name="embedding")(pooled)
    logits = layers.Dense(len(labels), name="logits")(pooled)
    return TransferModel(backbone.input, Probabilities(labels, name="probabilities")(logits), name=name)


def _narrowed(model: keras.Model, filters: Mapping[str, int]) -> keras.Model:
    """The same network with new weights, and with that many `filters` in the named convolutions."""

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        changes = {"filters": filters[node.name]} if node.name in filters else {}
        return node.call(inputs, type(node.op).from_config(node.op.get_config() | changes))

    return Graph(model).rebuild(visit)


def _labels(classes: int | Sequence[str]) -> list[str]:
    if isinstance(classes, str):
        raise ZooError(f"expected classes to be a count or a list of labels, received {classes!r}")
    labels = [str(label) for label in (range(classes) if isinstance(classes, int | Integral) else classes)]
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise ZooError(f"expected at least two classes with different labels, received {classes!r}")
    return labels


def _size(size: int | tuple[int, int]) -> tuple[int, int]:
    height, width = (size, size) if isinstance(size, int | Integral) else size
    if min(height, width) < _SMALLEST_INPUT:
        raise ZooError(f"expected an input_size of at least {_SMALLEST_INPUT}, received {size}")
    return int(height), int(width)
