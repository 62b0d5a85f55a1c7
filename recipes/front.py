"""Accuracy against measured latency and file size, for our models and their rivals. It draws the README's plot.

    python -m recipes.front --work FOLDER --validation LIST --flowers PHOTOS --caltech PHOTOS [--mixes RUN...]

LIST is as for `recipes.publish`, and each RUN is the folder of a student of `recipes.distil_long`. On the two
folders of classes the score is that of a linear head on the exported features, with every fifth photo held out.
FOLDER keeps what is exported and scored. With no arguments, it only draws `docs/front.json` again.
"""

import argparse
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

import zoo
from zoo.benchmark import benchmark
from zoo.data.folders import find_classes
from zoo.data.photos import Photos
from zoo.data.splitting import read_classes
from zoo.data.store import RowStore
from zoo.evaluation import evaluate
from zoo.files import replacing
from zoo.graph import Graph
from zoo.runtime import open_runner
from zoo.training.head import USUAL_PENALTY, fit_head

from . import mobilenetv3
from .cards import finished_run
from .imagenet import read_validation
from .picture import draw_front
from .transfer import every_fifth

FIGURES = Path(__file__).parents[1] / "docs" / "front.json"
SIDES = {
    "mobilenetv2": (224, 192, 160, 128),
    "mobilenetv2_160px": (160,),
    "mobilenetv2_flgc_g2": (224,),
    "mobilenetv2_flgc_g4": (224, 192, 160),
    "mobilenetv2_flgc_g8": (224,),
}

Entry = tuple[str, Callable[[], keras.Model]]


@functools.cache
def read_split(folder: Path, side: int) -> list[Photos]:
    classes = find_classes(folder)
    return [read_classes([part], list(classes), side) for part in every_fifth(classes)]


def linear_accuracy(path: Path, train: Photos, val: Photos) -> float:
    runner, stores = open_runner(path), []
    for photos in (train, val):
        features = evaluate(runner, photos).probabilities
        stores.append(RowStore(features.shape[1:], "float32"))
        stores[-1].append(features)
    head = fit_head(stores[0], train.labels, len(train.class_names), USUAL_PENALTY)
    return float(np.mean(head(stores[1]).argmax(axis=1) == val.labels))


def scored(make: Callable[[], keras.Model], folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    if not (path := folder / "scores.json").exists():
        model = make()
        side, whole = model.input_shape[1], zoo.export(model, folder / "whole.tflite").path
        features = Path(zoo.export(Graph(model).rebuild(outputs=["pool"]), folder / "features.tflite").path)
        scores = {"imagenet": evaluate(open_runner(whole), read_validation(args.validation, side)).accuracy}
        for name in ("flowers", "caltech"):
            scores[name] = linear_accuracy(features, *read_split(getattr(args, name), side))
        row = {"side": side} | {name: round(100 * share, 1) for name, share in scores.items()}
        with replacing(path) as draft:
            draft.write_text(json.dumps(row))
        keras.backend.clear_session()
    return json.loads(path.read_text())


def measure(args: argparse.Namespace) -> list[dict[str, Any]]:
    entries: dict[str, Entry] = {"mobilenetv3_small_224": ("MobileNetV3-Small", lambda: mobilenetv3.small(224))}
    for name, sides in SIDES.items():
        entries |= {f"{name}_{side}": (name, functools.partial(zoo.load, name, input_size=side)) for side in sides}
    entries |= {run.name: (run.name, functools.partial(lambda run: finished_run(run)[0], run)) for run in args.mixes}
    rows = [{"name": name} | scored(make, args.work / key, args) for key, (name, make) in entries.items()]
    for kind in ("whole", "features"):
        timings = benchmark([args.work / key / f"{kind}.tflite" for key in entries])
        for row, timing in zip(rows, timings, strict=True):
            row[kind] = {"milliseconds": round(timing.milliseconds, 2), "megabytes": round(timing.bytes / 1e6, 2)}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("--work", "--validation", "--flowers", "--caltech"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--mixes", type=Path, nargs="+", default=[])
    args = parser.parse_args()
    if all(given := [args.work, args.validation, args.flowers, args.caltech]):
        FIGURES.write_text("[\n" + ",\n".join(map(json.dumps, measure(args))) + "\n]\n", "utf-8")
    elif any(given):
        parser.error("measuring needs --work, --validation, --flowers and --caltech")
    draw_front(FIGURES)


if __name__ == "__main__":
    main()
