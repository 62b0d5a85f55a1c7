"""Train ImageNet weights from random ones, on a teacher's answers. It is for models with no dense form to start from.

    python -m recipes.train_imagenet resnet50_flgc_g4 PHOTOS... --work FOLDER

PHOTOS are as for `recipes.distil_imagenet`. The run keeps its state in FOLDER and goes on from there
when started again. The accuracy on its curve is the agreement with the teacher.
"""

import argparse
import functools
from collections.abc import Iterator

import numpy as np

import zoo
from zoo.graph.folding import fold
from zoo.models.registry import find_preset

from .cards import start_run
from .from_scratch import train_from_scratch
from .imagenet import LICENCE, add_photo_arguments, crops, split_photos
from .lessons import TaughtLesson
from .runs import Batch, Run, add_bfloat16_argument, compute_in_bfloat16

BATCH = 64
FIRST_HINT_WEIGHT, LAST_HINT_WEIGHT = 4.0, 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_photo_arguments(parser)
    parser.add_argument("--steps", type=int, default=7000)
    parser.add_argument("--rate", type=float, default=0.02)
    add_bfloat16_argument(parser)
    args = parser.parse_args()
    if args.bfloat16:
        compute_in_bfloat16()

    size = find_preset(args.model).size[0]
    paths, held = split_photos(args.photos, args.set_aside, size)
    teacher = fold(zoo.load(args.teacher, input_size=size))

    def batches(start: int) -> Iterator[Batch]:
        rng = np.random.default_rng(start)
        sources = {side: crops(paths, side, rng, BATCH) for side in run.sides.values()}
        for step in range(start, args.steps):
            weight = np.interp(step, (0, args.steps), (FIRST_HINT_WEIGHT, LAST_HINT_WEIGHT))
            yield next(sources[run.side(step)]), np.full(BATCH, weight, "float32")

    start_run(
        args.work,
        training=f"distilled from random weights on {args.steps * BATCH:,} crops",
        recipe=f"python -m recipes.train_imagenet {args.model} PHOTOS --work FOLDER "
        f"--teacher {args.teacher} --steps {args.steps} --rate {args.rate}{' --bfloat16' * args.bfloat16}",
        teacher=args.teacher,
        licence=LICENCE,
    )
    aside = held, teacher.predict(held, batch_size=8, verbose=0).argmax(axis=1)
    sides, lesson = {0.65: 128, 0.9: 192, 1.0: size}, functools.partial(TaughtLesson, teacher=teacher)
    run = Run(args.work, args.steps, args.rate, sides, batches, aside, lesson)
    train_from_scratch(args.model, run)


if __name__ == "__main__":
    main()
