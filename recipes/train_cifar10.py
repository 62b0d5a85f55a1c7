"""Train any of the 32 px CIFAR-10 models from random weights.

    python -m recipes.train_cifar10 igcv2_cifar10 CIFAR10 --work FOLDER [--epochs N]

The run keeps its state in FOLDER and goes on from there when started again. It never reads the test
set: `recipes.publish` does that, once.
"""

import argparse
import functools
from pathlib import Path

from .cards import start_run
from .cifar import BATCH, LICENCE, labelled_batches, read_training
from .from_scratch import train_from_scratch
from .runs import Run, add_bfloat16_argument, compute_in_bfloat16

MARGIN, SMOOTHING = 2, 0.1
SIDES = {0.5: 16, 0.8: 24, 1.0: 32}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--epochs", type=float, default=11)
    parser.add_argument("--rate", type=float, default=0.03)
    add_bfloat16_argument(parser)
    args = parser.parse_args()
    if args.bfloat16:
        compute_in_bfloat16()

    photos, aside = read_training(args.cifar10, 32)
    batches = functools.partial(labelled_batches, photos, MARGIN, SMOOTHING)
    start_run(
        args.work,
        data=f"CIFAR-10 (Krizhevsky, 2009): its training images less {len(aside):,}",
        training=f"{args.epochs:g} epochs, most of them under 32 px",
        recipe=f"python -m recipes.train_cifar10 {args.model} CIFAR10 --work FOLDER "
        f"--epochs {args.epochs:g} --rate {args.rate}{' --bfloat16' * args.bfloat16}",
        teacher=None,
        licence=LICENCE,
    )
    steps = round(args.epochs * len(photos) / BATCH)
    train_from_scratch(args.model, Run(args.work, steps, args.rate, SIDES, batches, (aside.pixels(), aside.labels)))


if __name__ == "__main__":
    main()
