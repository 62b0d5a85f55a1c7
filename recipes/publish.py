"""Package the weights of a finished training run, and write their card.

    python -m recipes.publish mobilenetv2_flgc_g4 --work FOLDER --validation LIST --data "what it trained on"
    python -m recipes.publish igcv2_cifar10 --work FOLDER --validation CIFAR10/test

LIST is a text file of ImageNet validation photos, one `path, class number` a line, with paths relative
to the file. The card's figures come from exported TFLite files of the packaged weights and the teacher.
"""

import argparse
from pathlib import Path
from typing import Any

import zoo
import zoo_weights
from zoo.models.registry import find_preset

from .cards import finished_run, pack, score, write_card
from .cifar import read_part
from .imagenet import read_validation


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
    if preset.labels == "imagenet":
        photos, kind = read_validation(args.validation, preset.input_size), "ImageNet validation photos"
    else:
        photos, kind = read_part(args.validation, zoo_weights.labels(preset.labels), 32), "CIFAR-10 test images"
    checksum = pack(model, args.model)
    measured: dict[str, Any] = {"on": f"{len(photos):,} {kind} at {preset.input_size} px, float32 TFLite files"}
    measured |= score(model, photos)
    if entries["teacher"]:
        teacher = find_preset(entries["teacher"])
        measured["teacher"] = score(zoo.load(teacher.name), read_validation(args.validation, teacher.input_size))
        entries["teacher"] = teacher.hub.repository if teacher.hub else teacher.name
    write_card(args.model, checksum, **entries | {"data": data}, measured=measured)


if __name__ == "__main__":
    main()
