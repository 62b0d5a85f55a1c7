"""Making each plan into a trained, exported and measured model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
from scipy import special

from zoo.data.photos import Photos
from zoo.data.sources import as_images
from zoo.errors import ZooError
from zoo.evaluation import evaluate
from zoo.exporting import export
from zoo.progress import progress
from zoo.runtime import open_runner
from zoo.training.recovery import recover

from .plans import Plan
from .search import Stopwatch, find_plans

_BATCH, _REUSE = 16, 3
_RATE = 0.01
_RECOVERED_SHARE = 0.7
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 20, 100, 600


@dataclass(frozen=True)
class Candidate:
    plan: Plan
    path: Path
    """The exported file. The Keras model lies beside it."""
    divergence: float
    """From the original's probabilities, on the tuning photos."""
    agreement: float
    """The share of the tuning photos on which it gives the original's answer."""
    accuracy: float
    """On the validation photos, for the report only."""


def recovered(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Without those that collapsed, which no speed makes up for."""
    least = _RECOVERED_SHARE * max(candidate.agreement for candidate in candidates)
    return [candidate for candidate in candidates if candidate.agreement >= least]


def make_candidates(
    model: keras.Model,
    photos: tuple[Photos, Photos, Photos],
    folder: Path,
    *,
    speedup: float,
    tools: Sequence[str],
    steps: int | None,
    seed: int,
) -> list[Candidate]:
    """The original, and then each plan. `photos` are those to distil on, to tune on and to report on."""
    train, tuning, val = photos
    original = Path(export(model, folder / "original.tflite", verbose=False).path)
    expected = evaluate(open_runner(original), tuning)
    if expected.probabilities.min() < 0 or not np.allclose(expected.probabilities.sum(axis=1), 1, atol=1e-3):
        raise ZooError("expected a classifier that returns probabilities: end the model with a softmax")
    if expected.accuracy <= 1 / len(np.unique(tuning.labels)):
        raise ZooError(
            f"the model is no better than chance on these photos ({expected.accuracy:.0%}): "
            f"it must be trained on their classes, and take RGB in 0–255"
        )
    plans = find_plans(model, speedup, tools, Stopwatch(model, original))
    if not plans:
        raise ZooError(f"{' and '.join(tools)} can change nothing in this model")

    steps = steps or int(np.clip(_EPOCHS * len(train) // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
    images = as_images(train, model.input_shape[1:])
    candidates = [Candidate(Plan(), original, 0.0, 1.0, evaluate(open_runner(original), val).accuracy)]
    for number, plan in enumerate(progress(plans, "candidates")):
        student, path = plan.apply(model, train), folder / f"{number}.tflite"
        recover(student, model, images, steps, _BATCH, _RATE, reuse=_REUSE, seed=seed)
        student.save(path.with_suffix(".keras"))
        runner = open_runner(export(student, path, verbose=False).path)
        tuned, scored = (evaluate(runner, part.at_size(student.input_shape[1:3])) for part in (tuning, val))
        divergence = special.rel_entr(expected.probabilities, tuned.probabilities + 1e-12).sum(axis=1).mean()
        agreement = np.mean(tuned.probabilities.argmax(1) == expected.probabilities.argmax(1))
        candidates.append(Candidate(plan, path, float(divergence), float(agreement), scored.accuracy))
    return candidates
