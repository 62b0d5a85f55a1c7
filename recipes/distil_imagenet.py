"""Train the ImageNet weights of a grouped model by distilling its dense teacher.

    python -m recipes.distil_imagenet mobilenetv2_flgc_g4 PHOTOS... --work FOLDER

PHOTOS are folders of ImageNet training photos, or of any others; labels are not used. The run keeps
its state in FOLDER and goes on from there when started again. `recipes.publish` turns the finished run
into packaged weights.
"""

import argparse
import time

import keras
import numpy as np

from zoo.models.loading import load
from zoo.training.distillation import Distiller
from zoo.training.inheritance import inherit

from .cards import add_point, finish_run, kept, start_run
from .imagenet import BATCH, FULL_SIZE, LICENCE, add_photo_arguments, crops, split_photos

CROP_SIZE = 128


def agreement(student: keras.Model, photos: np.ndarray, expected: np.ndarray) -> dict[str, float]:
    """How closely the student follows the teacher's probabilities."""
    got = student.predict(photos, batch_size=8, verbose=0)
    divergence = np.sum(expected * (np.log(expected + 1e-12) - np.log(got + 1e-12)), axis=1).mean()
    return {"agreement": float(np.mean(got.argmax(1) == expected.argmax(1))), "divergence": float(divergence)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_photo_arguments(parser)
    parser.add_argument("--steps", type=int, default=19_000)
    parser.add_argument("--full-size-share", type=float, default=0.184, help="the last steps, which run at 224 px")
    parser.add_argument("--rate", type=float, default=0.02)
    parser.add_argument("--reuse", type=int, default=4)
    parser.add_argument("--check-every", type=int, default=2000)
    args = parser.parse_args()

    settings = ("teacher", "steps", "full_size_share", "rate", "reuse")
    options = " ".join(f"--{name.replace('_', '-')} {getattr(args, name)}" for name in settings)
    paths, held = split_photos(args.photos, args.set_aside, FULL_SIZE)
    start_run(
        args.work,
        training=f"distilled on {args.steps * BATCH:,} crops",
        recipe=f"python -m recipes.distil_imagenet {args.model} PHOTOS --work FOLDER {options}",
        teacher=args.teacher,
        licence=LICENCE,
    )
    source = crops(paths, FULL_SIZE, np.random.default_rng(1))
    sample = np.concatenate([next(source) for _ in range(min(4, len(paths) // BATCH))])

    teacher = load(args.teacher)

    def start() -> keras.Model:
        student = load(args.model, weights=None)
        print(f"the groups keep {inherit(student, teacher, sample[:64]):.1%} of the kernels' effect", flush=True)
        return student

    student, checkpoint = kept(args.work / "start.keras", start), args.work / "checkpoint.npz"
    run = Distiller(student, teacher, sample[:64], args.steps, args.rate, args.reuse)
    if checkpoint.exists():
        run.restore(checkpoint)
    expected = teacher.predict(held, batch_size=8, verbose=0)

    began, losses = time.monotonic(), []
    for size, until in ((CROP_SIZE, round(args.steps * (1 - args.full_size_share))), (FULL_SIZE, args.steps)):
        for loss in run.train(crops(paths, size, np.random.default_rng(run.step)), until):
            losses.append(loss)
            if run.step % 100 == 0:
                speed = len(losses) * BATCH / (time.monotonic() - began)
                print(f"step {run.step}: loss {np.mean(losses):.3f}, {speed:.0f} photos a second", flush=True)
                began, losses = time.monotonic(), []
            if run.step % 500 == 0:
                run.save(checkpoint)
            if run.step % args.check_every == 0 or run.step == args.steps:
                run.write_back(sample)
                run.save(checkpoint)
                add_point(args.work, step=run.step, size=size, **agreement(student, held, expected))
    run.write_back(sample)
    finish_run(args.work, student)


if __name__ == "__main__":
    main()
