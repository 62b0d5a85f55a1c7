"""The experiment of Shu and Zhao: LCFC against BottleNet at four shallow cuts of a ResNet on CIFAR-100.

    python -m recipes.split_cifar100 CIFAR100 --work FOLDER [--model resnet50]

The network is the ImageNet one, fine-tuned at 64 px. As in the paper, each setting has a training of its own. The
budget of one point applies to the original's lost belief in the answers (`Lessons.losses`), on training images that
are set aside. Only the chosen settings meet the test set. The run keeps its state in FOLDER and goes on from there.
"""

import argparse
import bisect
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np

import zoo
from zoo.data.folders import find_classes
from zoo.data.photos import Photos
from zoo.graph.folding import fold
from zoo.layers import set_learning
from zoo.split.compressor import Compressor
from zoo.split.cutting import halves
from zoo.split.lessons import Lessons

from .bottlenet import BottleNet
from .cards import add_point, kept, read_curve
from .cifar import BATCH, labelled_batches, read_part, read_training
from .runs import Run, add_bfloat16_argument, compute_in_bfloat16, train_steps

SIDE, MARGIN, RATE = 64, 4, 0.003
CUTS = ("block0_0_relu", "block0_1_relu", "block1_0_relu", "block1_1_relu")
BUDGET, LEARNING_IMAGES = 0.01, 2000


def classifier(args: argparse.Namespace, work: Path, train: Photos, aside: Photos) -> keras.Model:
    keras.utils.set_random_seed(0)
    model = zoo.load(args.model, classes=train.class_names, input_size=SIDE)
    model.trainable = True
    set_learning(model, statistics=True)
    # SOAP's steps are in proportion to the weights, so these cannot start at zero.
    (head := model.get_layer("logits").kernel).assign(keras.random.normal(head.shape, stddev=0.03))
    steps, batches = args.epochs * len(train) // BATCH, functools.partial(labelled_batches, train, MARGIN, 0)
    train_steps(model, Run(work, steps, RATE, {1: SIDE}, batches, (aside.pixels(), aside.labels)), 0, steps)
    return model


def narrowest(compressor: Compressor, bits: int, data: list[Lessons], steps: int) -> dict[str, Any]:
    """Bisect for the fewest channels within the budget, with a training from the start for each. Else take all."""
    (learning, tuning), start, met = data, [weight.numpy() for weight in compressor.weights], []
    widths = np.geomspace(1 / 8, 1, 7) * compressor.channels

    def passes(width: float) -> bool:
        assign(compressor, start)
        compressor.learn(learning, steps, np.random.default_rng(0), [round(width)], {bits: 1})
        codes, answers = compressor.try_setting(tuning, round(width), bits)
        loss = float(tuning.losses(answers).mean())
        size = np.mean([compressor.message_size(code, bits) for code in codes])
        weights = [weight.numpy() for weight in compressor.weights]
        met.append({"channels": round(width), "bits": bits, "loss": round(loss, 4), "bytes": size, "weights": weights})
        print(type(compressor).__name__, *list(met[-1].values())[:-1], flush=True)
        return loss <= BUDGET

    bisect.bisect_left(widths, True, key=passes)
    assign(compressor, start)
    return best(met)


def assign(compressor: Compressor, values: list[np.ndarray]) -> None:
    for weight, value in zip(compressor.weights, values, strict=True):
        weight.assign(value)


def best(settings: list[dict[str, Any]]) -> dict[str, Any]:
    return min(settings, key=lambda setting: (max(setting["loss"], BUDGET), setting["bytes"]))


def tested(compressor: Compressor, setting: dict[str, Any], test: Lessons, labels: np.ndarray) -> dict[str, Any]:
    assign(compressor, setting["weights"])
    codes, answers = compressor.try_setting(test, setting["channels"], setting["bits"])
    size = float(np.mean([compressor.message_size(code, setting["bits"]) for code in codes]))
    return {name: setting[name] for name in ("channels", "bits", "loss")} | {
        "bytes": round(size),
        "ratio": round(4 * test.sample(1).size / size, 1),
        "accuracy": round(100 * float(np.mean(answers.argmax(axis=1) == labels)), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cifar100", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--steps", type=int, default=200, help="for each setting")
    add_bfloat16_argument(parser)
    args = parser.parse_args()
    if args.bfloat16:
        compute_in_bfloat16()

    labels = list(find_classes(args.cifar100 / "train"))
    train, aside = read_training(args.cifar100, SIDE, labels)
    work = args.work / "classifier"
    model = fold(kept(work / "model.keras", lambda: classifier(args, work, train, aside)))
    test = read_part(args.cifar100 / "test", labels, SIDE)
    for cut in CUTS[len(read_curve(args.work)) :]:
        front, back = halves(model, cut)
        photos = train.sample(LEARNING_IMAGES), aside, test
        *data, scored = (Lessons(front, back, part) for part in photos)
        # BottleNet reduces the channels first, so at stride 2 it could send only a quarter of the values.
        lcfc, baseline = (
            kind(front, back, front.output_shape[-1] * stride**2, stride, data[0])
            for kind, stride in ((Compressor, 2), (BottleNet, 1))
        )
        ours, theirs = ([narrowest(one, bits, data, args.steps) for bits in (8, 4)] for one in (lcfc, baseline))
        rows = {f"lcfc_{one['bits']}_bits": tested(lcfc, one, scored, test.labels) for one in ours}
        rows["bottlenet"] = tested(baseline, best(theirs), scored, test.labels)
        original = round(100 * float(np.mean(scored.answers.argmax(axis=1) == test.labels)), 2)
        add_point(args.work, cut=cut, original=original, **rows)
    for name in ("lcfc_8_bits", "lcfc_4_bits"):
        gains = [point[name]["ratio"] / point["bottlenet"]["ratio"] - 1 for point in read_curve(args.work)]
        print(f"{name}: a mean gain in ratio of {np.mean(gains):.1%} over BottleNet")


if __name__ == "__main__":
    main()
