"""Train ImageNet weights from random ones, on a teacher's answers. It is for models with no dense form to start from.

    python -m recipes.train_imagenet resnet50_flgc_g4 PHOTOS... --work FOLDER

PHOTOS are as for `recipes.distil_imagenet`. The run keeps its state in FOLDER and goes on from there
when started again. The accuracy on its curve is the agreement with the teacher.
"""

import argparse
from collections.abc import Iterator

import keras
import numpy as np
from scipy import special

import zoo
from zoo.graph.folding import fold
from zoo.models.registry import find_preset

from .cards import start_run
from .from_scratch import Batch, Run, train_from_scratch
from .imagenet import BATCH, LICENCE, add_photo_arguments, crops, split_photos

TEMPERATURE, TEACHER_SIZE = 2.0, 160


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_photo_arguments(parser)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--rate", type=float, default=0.02)
    args = parser.parse_args()

    size = find_preset(args.model).input_size
    paths, held = split_photos(args.photos, args.set_aside, size)
    teacher = fold(zoo.load(args.teacher, input_size=TEACHER_SIZE))

    def answers(photos: np.ndarray) -> np.ndarray:
        small = keras.ops.image.resize(photos.astype("float32"), (TEACHER_SIZE, TEACHER_SIZE), antialias=True)
        return special.softmax(np.log(teacher.predict_on_batch(small) + 1e-30) / TEMPERATURE, axis=1)

    def batches(start: int) -> Iterator[Batch]:
        return ((photos, answers(photos)) for photos in crops(paths, size, np.random.default_rng(start)))

    start_run(
        args.work,
        training=f"distilled from random weights on {args.steps * BATCH:,} crops",
        recipe=f"python -m recipes.train_imagenet {args.model} PHOTOS --work FOLDER "
        f"--teacher {args.teacher} --steps {args.steps} --rate {args.rate}",
        teacher=args.teacher,
        licence=LICENCE,
    )
    expected = np.concatenate([answers(held[start : start + BATCH]) for start in range(0, len(held), BATCH)])
    run = Run(args.work, args.steps, args.rate, batches, (held, expected.argmax(axis=1)), TEMPERATURE)
    train_from_scratch(args.model, run)


if __name__ == "__main__":
    main()
