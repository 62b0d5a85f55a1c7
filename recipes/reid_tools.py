"""The three tools of Guan and Sun in every combination, each as a short run from `reid_mobilenetv2`.

python -m recipes.reid_tools MARKET --work FOLDER [--epochs N] [other options of recipes.train_reid]
"""

import argparse
import itertools
from pathlib import Path

import keras

import zoo
from zoo.benchmark import benchmark
from zoo.reid.people import find_test
from zoo.reid.vectors import score_people
from zoo.runtime import open_runner

from . import train_reid
from .cards import add_point, finished_run, read_curve

TOOLS = {"pruned": "--prune=0.4", "grouped": "--groups=2", "non-local": "--non-local=1"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("market", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--epochs", default="1")
    args, options = parser.parse_known_args()

    mixes = [mix for count in range(len(TOOLS) + 1) for mix in itertools.combinations(TOOLS, count)]
    folders = [args.work / ("+".join(mix) or "none") for mix in mixes]
    queries, gallery = find_test(args.market)
    for mix, work in list(zip(mixes, folders, strict=True))[len(read_curve(args.work)) :]:
        given = [str(args.market), f"--work={work}", "--start=reid_mobilenetv2", f"--epochs={args.epochs}"]
        train_reid.main([*given, *(TOOLS[tool] for tool in mix), *options])
        path = zoo.export(finished_run(work)[0], work / "model.tflite").path
        scores = score_people(open_runner(path), queries, gallery)
        add_point(args.work, tools=work.name, rank1=scores.rank1, mean=scores.mean_average_precision)
        keras.backend.clear_session()
    timings = benchmark([work / "model.tflite" for work in folders])
    for point, timing in zip(read_curve(args.work), timings, strict=True):
        accuracy = f"{100 * point['rank1']:.1f} / {100 * point['mean']:.1f}"
        speed = f"{timing.milliseconds:.2f} | {timing.speedup:.2f}×"
        print(f"| {point['tools'].replace('+', ', ')} | {accuracy} | {timing.bytes / 1e6:.1f} | {speed} |")


if __name__ == "__main__":
    main()
