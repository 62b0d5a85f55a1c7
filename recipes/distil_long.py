"""Distil several forms of `mobilenetv2` at once, with JAX on an accelerator.

    python -m recipes.distil_long PHOTOS... --work FOLDER --minutes 13.5 --students mobilenetv2_flgc_g4 160px:8

A student is a grouped zoo name, or a mix of an input size, a percentage pruned and groups, such as
`192px-25pruned-2groups`. With `:N` it learns from every Nth batch. PHOTOS are as for `recipes.distil_imagenet`.
Each student gets a folder in FOLDER, for `recipes.publish`, and goes on from there when started again.
`--minutes 0` only writes the teacher and the starting models, which is all that needs the network.
"""

import argparse
import re
import time
from functools import partial
from pathlib import Path

import keras
import numpy as np

import zoo
from zoo.compression.plans import Plan
from zoo.data.images import resize
from zoo.graph import Graph
from zoo.layers import FLGC
from zoo.training.inheritance import inherit

from .cards import add_point, finish_run, start_run
from .imagenet import FULL_SIZE, LICENCE, shuffled_photos
from .on_jax.classroom import Classroom, on_host, read_squares
from .on_jax.students import Settings, Student

TEACHER, BATCH, SET_ASIDE, SAMPLE, POINTS = "mobilenetv2", 256, 1024, 256, 10
FADE = 0.08


def starting_model(name: str, teacher: keras.Model, sample: np.ndarray) -> keras.Model:
    if mix := re.fullmatch(r"(\d+)px(?:-(\d+)pruned)?(?:-(\d+)groups)?", name):
        side, pruned, groups = map(int, mix.groups("0"))
        smaller = np.stack([resize(photo, (side, side)) for photo in sample])
        return Plan((side, side), pruned / 100, groups or 1).apply(teacher, smaller)
    student = zoo.load(name, weights=None)
    inherit(student, teacher, sample[:64])
    return student


def teach(room: Classroom, students: dict[Path, tuple[Student, int]], seconds: float, mixed: float) -> None:
    """Train for that long. `students` has, by folder, each one and the number of batches between its steps."""
    saved = {work / "checkpoint.npz": student for work, (student, _) in students.items()}
    progress = min(student.restore(path) if path.exists() else 0.0 for path, student in saved.items())
    lessons = enumerate(room.lessons(round(progress * 1e6), mixed))
    for student in saved.values():  # so that the clock does not count the compiler
        student.learn(next(lessons)[1], progress).block_until_ready()
    for point in range(round(progress * POINTS) + 1, POINTS + 1):
        began = time.monotonic() - progress * seconds
        while (progress := (time.monotonic() - began) / seconds) < point / POINTS:
            number, taught = next(lessons)
            for turn, (student, every) in enumerate(students.values()):
                if (number + turn) % every == 0:
                    student.learn(taught, progress)
        progress = point / POINTS
        for work, (student, _) in students.items():
            if not np.isfinite((figures := room.score(student))["divergence"]):
                raise SystemExit(f"{work.name} diverged: try a lower --rate")
            student.save(work / "checkpoint.npz", progress)
            add_point(work, student=work.name, crops=student.steps * BATCH, **figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--students", nargs="+", required=True)
    parser.add_argument("--rate", type=float, default=Settings.rate)
    args = parser.parse_args()

    paths = shuffled_photos(args.photos, SET_ASIDE + BATCH)
    sample = read_squares(paths[-SAMPLE:], FULL_SIZE)
    teacher = on_host(args.work / "teacher.keras", lambda: zoo.load(TEACHER))
    graph, students = Graph(teacher), {}
    for name, _, every in (entry.partition(":") for entry in args.students):
        model = on_host(args.work / name / "start.keras", partial(starting_model, name, teacher, sample))
        # A student without groups starts much nearer to its teacher.
        rate = args.rate if any(type(layer) is FLGC for layer in model.layers) else args.rate / 3
        students[args.work / name] = Student(model, graph, Settings(rate, fade=FADE)), int(every or 1)
    if not args.minutes:
        return

    options = f"--minutes {args.minutes:g} --rate {args.rate} --students {' '.join(args.students)}"
    recipe = f"python -m recipes.distil_long PHOTOS --work FOLDER {options}"
    entries = {"recipe": recipe, "teacher": TEACHER, "licence": LICENCE}
    for work in students:
        start_run(work, **entries)
    aside, photos = np.split(read_squares(paths, FULL_SIZE), [SET_ASIDE])
    room = Classroom(graph, [student for student, _ in students.values()], photos, aside, BATCH)
    teach(room, students, 60 * args.minutes, Settings.mixed)
    for work, (student, _) in students.items():
        start_run(work, **entries, training=f"distilled on {student.steps * BATCH / 1e6:.1f} million crops")
        finish_run(work, student.finished())


if __name__ == "__main__":
    main()
