"""Teaching a pretrained model new classes: a head first, then fine-tuning if that helps."""

from pathlib import Path

import keras
import numpy as np

from zoo.data.photos import Photos
from zoo.data.splitting import TUNING_SHARE, hold_out_tuning
from zoo.errors import ZooError
from zoo.graph import Graph
from zoo.models.loading import with_head
from zoo.resuming import run_id

from .activations import Activations, choose_cut
from .fine_tuning import fine_tune
from .head import USUAL_PENALTY, Head, fit_head
from .history import History, Point, accuracy_and_loss, brier_score
from .trainee import Trainee

_FEWEST_TUNING_PHOTOS = 20
_PENALTIES = (10.0, 30.0, 100.0, 300.0)
_PHOTOS_TO_SEE, _MOST_EPOCHS = 16_000, 12
# A Brier score of one mistake in 200. Below it the tuning photos cannot judge: where they are crops or edits of
# training photos, a head knows them all by heart, and does worse on new ones than a fine-tuned model.
_FLAWLESS = 0.01


def train_classifier(
    base: keras.Model,
    train: Photos,
    val: Photos,
    *,
    epochs: int | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
) -> tuple[keras.Model, History]:
    """A classifier for the classes of `train`, on the layers of `base` up to its last feature map.

    Every choice is made on a tuning part of `train`; `val` is only watched. With too few photos for
    that, or with `epochs=0`, only the head is trained.
    """
    graph = Graph(base)
    maps = [node.name for node in graph.nodes.values() if len(node.shape) == 4 and node.op]
    if not maps:
        raise ZooError(f"expected a convolutional network, but {base.name} has no feature map")
    model = with_head(graph.rebuild(outputs=maps[-1:]), train.class_names, base.name)
    trainee, cut = Trainee(model), choose_cut(model)
    start = {cut: (None, None, trainee.graph.nodes[cut].shape[-1])}
    front = trainee.graph.rebuild(outputs=[cut])
    pooling, tail = trainee.graph.rebuild(inputs=start, outputs=["pool"]), trainee.graph.rebuild(inputs=start)

    held = hold_out_tuning(train, seed)
    can_tune = held.sum() >= _FEWEST_TUNING_PHOTOS and held.mean() <= 2 * TUNING_SHARE
    fitting = Activations(front, train.subset(~held) if can_tune else train, mirrored=True)
    watched = Activations(front, val)
    features = fitting.pooled(pooling)
    labels, classes = np.tile(fitting.labels, 2), len(train.class_names)
    history, penalty = History(), USUAL_PENALTY

    if can_tune:
        tuning = Activations(front, train.subset(held))
        tuning_features = tuning.pooled(pooling)
        heads = {penalty: fit_head(features, labels, classes, penalty) for penalty in _PENALTIES}
        errors = {penalty: brier_score(head(tuning_features), tuning.labels) for penalty, head in heads.items()}
        penalty = min(errors, key=errors.__getitem__)
        for _, block in tuning_features.blocks():
            features.append(block)
        labels = np.concatenate([labels, tuning.labels])

    val_features = watched.pooled(pooling)

    def watch(head: Head) -> None:
        scores = (
            *accuracy_and_loss(head(features), labels),
            *accuracy_and_loss(head(val_features), val.labels),
        )
        history.head.append(Point(*scores))

    head = fit_head(features, labels, classes, penalty, watch)
    if epochs is None:
        epochs = int(np.clip(round(_PHOTOS_TO_SEE / len(train)), 1, _MOST_EPOCHS))
    if can_tune and epochs:
        _set_head(tail, heads[penalty])
        run = _fingerprint(model, train, val, epochs, seed)
        geometry = trainee.geometry()
        fine_tune(
            tail, geometry, fitting, watched, history, epochs=epochs, seed=seed, checkpoint=checkpoint, run_id=run
        )
        history.fine_tuned = brier_score(tuning.through(tail), tuning.labels) < max(errors[penalty], _FLAWLESS)
    if not history.fine_tuned:
        _set_head(tail, head)
    trained = {layer.name for layer in tail.layers} if history.fine_tuned else {"logits"}
    trainee.write_back(trained, train.sample(64).pixels())
    return model, history


def _set_head(tail: keras.Model, head: Head) -> None:
    tail.get_layer("logits").set_weights([head.kernel, head.bias])


def _fingerprint(model: keras.Model, train: Photos, val: Photos, *settings: int) -> str:
    """What a checkpoint must share with this run to be resumed."""
    backbone = [weight for layer in model.layers if layer.name != "logits" for weight in layer.get_weights()]
    arrays = *backbone, train.sketches, train.labels, val.sketches, val.labels
    return run_id((train.class_names, train.size, settings), arrays)
