"""Change one thing at a time in short runs of `recipes.distil_long`, and score each on photos that are set aside.

python -m recipes.distil_trials PHOTOS... --work FOLDER [--steps 700] [--only TRIAL...]
"""

import argparse
import functools
import itertools
from pathlib import Path
from typing import Any

import keras
import numpy as np

import zoo
from zoo.graph import Graph
from zoo.models.registry import DEFAULT_MODEL
from zoo.training.grouping import choose_groups
from zoo.training.inheritance import input_variances

from .cards import add_point, read_curve
from .distil_long import BATCH, SAMPLE, SET_ASIDE, TEACHER, starting_model
from .imagenet import FULL_SIZE, shuffled_photos
from .on_jax.classroom import Classroom, on_host, read_squares
from .on_jax.students import Settings, Student

TRIALS: dict[str, dict[str, Any]] = {
    "base": {},
    "free_groups": {"groups": "free"},
    "no_shuffles": {"groups": "no_shuffles"},
    "adam": {"muon": False},
    "rate_0.004": {"rate": 0.004},
    "rate_0.025": {"rate": 0.025},
    "frozen_classifier": {"classifier": 0},
    "no_late_hints": {"hints": 0},
    "weak_features": {"features": 0.4, "hints": 0.2},
    "temperature_2": {"temperature": 2},
    "staged": {"staged": True},
    "long_fade": {"fade": 0.35},
    "unmixed": {"mixed": 0},
}


def grouped(pattern: str, teacher: keras.Model, sample: np.ndarray) -> keras.Model:
    model = starting_model(DEFAULT_MODEL, teacher, sample)
    variances = input_variances(model, teacher, sample[:64])
    if pattern == "no_shuffles":
        choose_groups(model, variances, shuffles=False)
    elif pattern == "free":
        for name, variance in variances.items():
            choose_groups(model, {name: variance})
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=700, help="0 only writes the starting models")
    parser.add_argument("--only", nargs="+", default=TRIALS, choices=TRIALS)
    args = parser.parse_args()

    paths = shuffled_photos(args.photos, SET_ASIDE + BATCH)
    sample = read_squares(paths[-SAMPLE:], FULL_SIZE)
    teacher = on_host(args.work / "teacher.keras", lambda: zoo.load(TEACHER))
    graph, done, students = Graph(teacher), {point["trial"] for point in read_curve(args.work)}, {}

    @functools.cache
    def start(pattern: str) -> keras.Model:
        return on_host(args.work / f"{pattern}.keras", lambda: grouped(pattern, teacher, sample))

    for trial in (trial for trial in args.only if trial not in done):
        changes = dict(TRIALS[trial])
        students[trial] = Student(start(changes.pop("groups", "shuffles")), graph, Settings(**changes))
    if not (args.steps and students):
        return
    aside, photos = np.split(read_squares(paths, FULL_SIZE), [SET_ASIDE])
    room = Classroom(graph, list(students.values()), photos, aside, BATCH)
    for mixed, together in itertools.groupby(students, lambda trial: students[trial].settings.mixed):
        trials = list(together)
        for step, taught in zip(range(args.steps), room.lessons(0, float(mixed)), strict=False):
            for trial in trials:
                students[trial].learn(taught, step / args.steps)
        for trial in trials:
            add_point(args.work, trial=trial, crops=args.steps * BATCH, **room.score(students[trial]))


if __name__ == "__main__":
    main()
