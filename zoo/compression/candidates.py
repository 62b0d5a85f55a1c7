"""Making each plan into a trained, exported and measured model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

import keras
import numpy as np

from zoo.data.photos import Photos
from zoo.data.sources import as_images
from zoo.divergence import check_probabilities, mean_divergence
from zoo.errors import ZooError
from zoo.evaluation import evaluate
from zoo.exporting import export
from zoo.files import replacing
from zoo.progress import progress
from zoo.runtime import open_runner, photo_size
from zoo.training.recovery import recover

from .plans import Plan
from .search import Stopwatch, find_plans

_BATCH, _REUSE = 16, 3
_RATE = 0.01
_RECOVERED_SHARE = 0.7
# For each of these, the epochs, and the fewest and the most steps.
_TRIAL, _FINISH = (3, 50, 100), (6, 1000, 3000)
_FINISHING_TIMES = 10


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
    steps: int = 0


def recovered(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Without those that collapsed, which no speed makes up for."""
    least = _RECOVERED_SHARE * max(candidate.agreement for candidate in candidates)
    return [candidate for candidate in candidates if candidate.agreement >= least]


class Workshop:
    """Makes the candidates for one model, with their files in `folder`, which may hold those of an interrupted run.

    `photos` are those to distil on, to tune on and to report on. `path` is the model's exported file.
    """

    def __init__(
        self,
        model: keras.Model,
        path: Path,
        photos: tuple[Photos, Photos, Photos],
        folder: Path,
        steps: int | None,
        seed: int,
    ) -> None:
        self._model, self._folder, self._seed = model, folder, seed
        self._train, self._tuning, self._val = photos
        by_size = [min(max(n * len(self._train) // _BATCH, least), most) for n, least, most in (_TRIAL, _FINISH)]
        self._steps, self._finishing_steps = (steps, _FINISHING_TIMES * steps) if steps else by_size
        tuned = evaluate(open_runner(path), self._tuning)
        self._expected = tuned.probabilities
        check_probabilities(self._expected)
        if tuned.accuracy <= 1 / len(np.unique(self._tuning.labels)):
            raise ZooError(
                f"the model is no better than chance on these photos ({tuned.accuracy:.0%}): "
                f"it must be trained on their classes, and take RGB in 0–255"
            )
        self.original = Candidate(Plan(), path, 0.0, 1.0, evaluate(open_runner(path), self._val).accuracy)

    def trials(self, speedup: float, tools: Sequence[str]) -> list[Candidate]:
        """Each plan that aims at `speedup`, after the same short distillation."""
        return [
            self._candidate(plan, partial(plan.apply, self._model, self._train), str(number), self._steps)
            for number, plan in enumerate(progress(self._plans(speedup, tools), "candidates"))
        ]

    def finish(self, trials: Sequence[Candidate]) -> dict[Candidate, Candidate]:
        """The most promising of `trials` after a long distillation, each with the trial that it came from.

        What a smaller input loses, training hardly brings back, so such a trial starts ahead and then
        stays where it is. It is finished only if it is still ahead of a finished pruned or grouped one.
        """
        ranked = sorted(trials, key=lambda trial: trial.divergence)
        thinned = [trial for trial in ranked if trial.plan.ratio or trial.plan.groups > 1]
        finished: dict[Candidate, Candidate] = {}
        for trial in dict.fromkeys([*thinned[:1], ranked[0]]):
            if all(trial.divergence < other.divergence for other in finished):
                start = partial(keras.saving.load_model, trial.path.with_suffix(".keras"))
                finished[self._candidate(trial.plan, start, f"{trial.path.stem}_long", self._finishing_steps)] = trial
        return finished

    def _plans(self, speedup: float, tools: Sequence[str]) -> list[Plan]:
        """They are kept, because timing them again could give others."""
        path = self._folder / "plans.json"
        if not path.exists():
            if not (plans := find_plans(self._model, speedup, tools, Stopwatch(self._model, self.original.path))):
                raise ZooError(f"{' and '.join(tools)} can change nothing in this model")
            with replacing(path) as draft:
                draft.write_text(json.dumps([astuple(plan) for plan in plans]))
        return [Plan(size and tuple(size), ratio, groups) for size, ratio, groups in json.loads(path.read_text())]

    def _candidate(self, plan: Plan, start: Callable[[], keras.Model], name: str, steps: int) -> Candidate:
        path = self._folder / f"{name}.tflite"
        if not path.exists():
            self._distil(start(), path, steps)
        runner = open_runner(path)
        tuned, scored = (evaluate(runner, part.at_size(photo_size(runner))) for part in (self._tuning, self._val))
        divergence = mean_divergence(self._expected, tuned.probabilities)
        agreement = np.mean(tuned.probabilities.argmax(1) == self._expected.argmax(1))
        return Candidate(plan, path, divergence, float(agreement), scored.accuracy, steps)

    def _distil(self, student: keras.Model, path: Path, steps: int) -> None:
        images, checkpoint = as_images(self._train, self._model.input_shape[1:]), path.with_suffix(".checkpoint")
        seed = self._seed + steps
        recover(student, self._model, images, steps, _BATCH, _RATE, reuse=_REUSE, seed=seed, checkpoint=checkpoint)
        student.save(path.with_suffix(".keras"))
        export(student, path, verbose=False)
        checkpoint.unlink(missing_ok=True)
