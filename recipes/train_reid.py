"""Train an embedder of people on Market-1501.

    python -m recipes.train_reid MARKET --work FOLDER --start mobilenetv2 --epochs 24
    python -m recipes.train_reid MARKET --work FOLDER --start reid_mobilenetv2 --prune 0.4 --epochs 8

`--prune`, `--groups` and `--non-local` are the three tools of Guan and Sun, and they combine. The run keeps
its state in FOLDER and goes on from there when started again. It never reads the queries or the gallery:
`recipes.publish` does that, once.
"""

import argparse
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import keras
import numpy as np

import zoo
from zoo.data.photos import Photos
from zoo.layers import set_learning
from zoo.models.embedding import with_non_local
from zoo.models.registry import find_preset
from zoo.reid.batches import IdentityBatches
from zoo.reid.people import find_people

from .cards import finish_run, kept, start_run
from .lessons import IdentityLesson
from .runs import Batch, Run, add_bfloat16_argument, compute_in_bfloat16, train_steps

SIZE, PEOPLE_ASIDE = find_preset("reid_mobilenetv2").size, 25
# Market-1501's own photos are 128 px high.
HEIGHTS = {0.6: 128, 0.8: 160, 1.0: SIZE[0]}
LICENCE = "Trained on Market-1501, which is for research only, from weights trained on ImageNet, which is too."


def training_people(market: Path) -> list[IdentityBatches]:
    """Those to train on, and those who are set aside to draw the curve."""
    people = find_people(market / "bounding_box_train").named()
    held = np.isin(people.identities, np.random.default_rng(0).permutation(np.unique(people.identities))[:PEOPLE_ASIDE])
    return [IdentityBatches(people.subset(part), SIZE) for part in (~held, held)]


def starting_model(args: argparse.Namespace, photos: Photos) -> keras.Model:
    model, sample = zoo.reid.embedder(args.start, input_size=SIZE), photos.sample(256).pixels()
    if args.prune:
        model = zoo.prune.channels(model, args.prune, sample)
    if args.groups > 1:
        model = zoo.to_flgc(model, args.groups, sample)
    model = with_non_local(model, args.non_local)
    set_learning(model, groups=False, statistics=True)
    return model


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("market", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--start", required=True, help="a zoo name")
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--rate", type=float, default=0.01)
    parser.add_argument("--prune", type=float, default=0, help="the share of channels to cut")
    parser.add_argument("--groups", type=int, default=1)
    parser.add_argument("--non-local", type=int, default=0, help="how many blocks to add")
    add_bfloat16_argument(parser)
    args = parser.parse_args(arguments)

    settings = ("start", "epochs", "rate", "prune", "groups", "non_local")
    given = [f"--{name.replace('_', '-')} {getattr(args, name)}" for name in settings if getattr(args, name)]
    start_run(
        args.work,
        data=f"Market-1501 (Zheng et al., 2015): its training people less {PEOPLE_ASIDE}",
        training=f"{args.epochs} epochs from `{args.start}`{f', {args.prune:.0%} pruned' * bool(args.prune)}",
        recipe=f"python -m recipes.train_reid MARKET --work FOLDER {' '.join(given)}{' --bfloat16' * args.bfloat16}",
        teacher=None,
        licence=LICENCE,
    )
    train, aside = training_people(args.market)

    def batches(start: int) -> Iterator[Batch]:
        for step in itertools.count(start):
            train.epoch, index = divmod(step, len(train))
            images, (_, identities) = train[index]
            yield images, identities

    keras.utils.set_random_seed(0)
    model, steps = kept(args.work / "start.keras", lambda: starting_model(args, train.photos)), args.epochs * len(train)
    if args.bfloat16:
        compute_in_bfloat16()
    lesson = functools.partial(IdentityLesson, identities=len(train.identities))
    scored = aside.photos.pixels(), aside.photos.labels
    train_steps(model, Run(args.work, steps, args.rate, HEIGHTS, batches, scored, lesson), 0, steps)
    finish_run(args.work, model)


if __name__ == "__main__":
    main()
