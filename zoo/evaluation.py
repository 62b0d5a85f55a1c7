"""Scoring a classifier on labelled photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import zoo_weights
from zoo.data.folders import find_classes, find_split
from zoo.data.photos import Photos
from zoo.data.splitting import hold_out_tuning, read_classes, split_folder
from zoo.errors import ZooError
from zoo.files import PathLike, sha256
from zoo.resuming import run_id
from zoo.runtime import Runner, photo_size


@dataclass(frozen=True)
class ClassScore:
    label: str
    photos: int
    accuracy: float | None


@dataclass(frozen=True)
class Evaluation:
    photos: Photos
    probabilities: np.ndarray

    @property
    def guesses(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @property
    def accuracy(self) -> float:
        return self.top(1)

    def top(self, count: int) -> float:
        """The share of photos whose class is among the `count` likeliest."""
        ranked = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :count]
        return float((ranked == self.photos.labels[:, None]).any(axis=1).mean())

    @property
    def confusion(self) -> np.ndarray:
        """Counts by true class (rows) and guess (columns)."""
        table = np.zeros((len(self.photos.class_names),) * 2, int)
        np.add.at(table, (self.photos.labels, self.guesses), 1)
        return table

    @property
    def by_class(self) -> list[ClassScore]:
        return [
            ClassScore(label, int(row.sum()), float(row[index] / row.sum()) if row.any() else None)
            for index, (label, row) in enumerate(zip(self.photos.class_names, self.confusion, strict=True))
        ]

    def worst_mistakes(self, count: int) -> np.ndarray:
        """The indices of the wrong guesses that the model was surest of."""
        order = np.argsort(-self.probabilities.max(axis=1), kind="stable")
        return order[self.guesses[order] != self.photos.labels[order]][:count]


def evaluate(runner: Runner, photos: Photos) -> Evaluation:
    return Evaluation(photos, np.concatenate([runner(batch) for batch in photos.batches(16, "evaluating")]))


def class_labels(runner: Runner) -> list[str]:
    """The model's labels, or the numbers of its outputs if it has none."""
    output = runner(np.zeros((1, *photo_size(runner), 3), "float32"))
    shape = output.shape[1:]
    if output.min() < 0 and abs(np.linalg.norm(output) - 1) < 1e-4:
        raise ZooError("expected a classifier, but the model returns unit vectors: an embedder is for `zoo reid`")
    if len(shape) != 1:
        raise ZooError(f"expected a classifier, but the model returns a tensor of shape {shape}")
    return runner.labels or [str(index) for index in range(shape[0])]


def labels_for(runner: Runner, folders: list[str]) -> list[str]:
    """The label of each output, among which are all the `folders`.

    A model without labels that has an output for each folder gets them in the order of Keras's own readers.
    """
    labels = class_labels(runner)
    if unknown := [name for name in folders if name not in labels]:
        if not runner.labels and len(folders) == len(labels):
            return sorted(folders)
        known = ", ".join(labels[:10]) + (", ..." if len(labels) > 10 else "")
        raise ZooError(f"the model has no label for the folders {', '.join(unknown[:10])}; its labels are {known}")
    return labels


def photos_for(runner: Runner, folder: PathLike, seed: int) -> tuple[Photos, Photos, Photos]:
    """For reworking a trained classifier: the photos to train on, to make choices on, and to report on."""
    classes = find_classes(find_split(folder)[0])
    labels = labels_for(runner, list(classes))
    if lost := [label for label in labels if label not in classes]:
        raise ZooError(f"{folder} has no photos of {', '.join(lost[:10])}, which the model would forget")
    train, val = (part.relabelled(labels) for part in split_folder(folder, photo_size(runner), seed=seed))
    held = hold_out_tuning(train, seed)
    if not held.any():
        raise ZooError(f"{folder} has too few photos: some class needs at least three different ones")
    return train.subset(~held), train.subset(held), val


def reworking_id(model: PathLike, photos: Sequence[Photos], *settings: object) -> str:
    """What an interrupted run on `model`, a zoo name or a file, must share with this one to be resumed."""
    content = sha256(Path(model)) if Path(model).is_file() else (model, zoo_weights.card(str(model)))
    pixels = (batch for part in photos for batch in part.batches(16, "checking photos"))
    return run_id((content, [part.labels.tolist() for part in photos], settings), pixels)


def evaluate_folder(runner: Runner, folder: PathLike) -> Evaluation:
    """Score on a folder of classes, or on its validation part if it is split. Classes match by name."""
    train, val = find_split(folder)
    classes = find_classes(val or train)
    return evaluate(runner, read_classes([classes], labels_for(runner, list(classes)), photo_size(runner)))
