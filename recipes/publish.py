"""Package the weights of a finished training run, and write their card.

    python -m recipes.publish mobilenetv2_flgc_g4 --work FOLDER --validation LIST --data "what it trained on"
    python -m recipes.publish igcv2_cifar10 --work FOLDER --validation CIFAR10/test
    python -m recipes.publish reid_mobilenetv2 --work FOLDER --validation MARKET

LIST is a text file of ImageNet validation photos, one `path, class number` a line, with paths relative
to the file. The card's figures come from exported TFLite files of the packaged weights and the teacher.
"""

import argparse
from pathlib import Path
from typing import Any

import keras

import zoo
import zoo_weights
from zoo.models.registry import Preset, find_preset
from zoo.reid.people import find_test
from zoo.reid.vectors import score_people

from .cards import exported, finished_run, pack, score, write_card
from .cifar import read_part
from .imagenet import read_validation


def _measure(model: keras.Model, preset: Preset, validation: Path) -> dict[str, Any]:
    files = f"at {preset.size_text} px, float32 TFLite files"
    if not preset.labels:
        queries, gallery = find_test(validation)
        with exported(model) as runner:
            scores = score_people(runner, queries, gallery)
        figures = {f"rank{rank}": getattr(scores, f"rank{rank}") for rank in (1, 5, 10)}
        figures["mAP"] = scores.mean_average_precision
        on = f"{scores.queries:,} Market-1501 queries in a gallery of {len(gallery or queries):,} {files}"
        return {"on": on} | {name: round(100 * share, 1) for name, share in figures.items()}
    if preset.labels == "imagenet":
        photos, kind = read_validation(validation, preset.size[0]), "ImageNet validation photos"
    else:
        photos, kind = read_part(validation, zoo_weights.labels(preset.labels), 32), "CIFAR-10 test images"
    return {"on": f"{len(photos):,} {kind} {files}", **score(model, photos)}


def _filters(model: keras.Model) -> dict[str, int]:
    return {layer.name: layer.filters for layer in model.layers if hasattr(layer, "filters")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--validation", type=Path, required=True)
    parser.add_argument("--data", help="the training photos, in words, where the recipe cannot know them")
    args = parser.parse_args()

    preset, (model, entries) = find_preset(args.model), finished_run(args.work)
    if not (data := args.data or entries.get("data")):
        parser.error("the card needs --data")
    checksum = pack(model, args.model)
    measured = _measure(model, preset, args.validation)
    if _filters(model) != _filters(zoo.load(args.model, weights=None)):
        entries["filters"] = _filters(model)
    if preset.labels and entries["teacher"]:
        teacher = find_preset(entries["teacher"])
        measured["teacher"] = score(zoo.load(teacher.name), read_validation(args.validation, teacher.size[0]))
        entries["teacher"] = teacher.hub.repository if teacher.hub else teacher.name
    write_card(args.model, checksum, **entries | {"data": data}, measured=measured)


if __name__ == "__main__":
    main()
