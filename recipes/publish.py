"""Package the weights of a finished `recipes.distil_imagenet` run, and write their card.

    python -m recipes.publish mobilenetv2_flgc_g4 --work FOLDER --validation LIST --data "what it trained on"

LIST is a text file of ImageNet validation photos, one `path, class number` a line, with paths relative
to the file. The card's figures come from exported TFLite files of the packaged weights and the teacher.
"""

import argparse
import json
import tempfile
from pathlib import Path

import keras

import zoo
import zoo_weights
from zoo.data.photos import Photos
from zoo.evaluation import evaluate
from zoo.models.registry import PRESETS
from zoo.runtime import open_runner

from .cards import last_point, pack, write_card

LICENCE = (
    "Derived from the teacher's weights, which timm publishes under Apache-2.0, and trained on ImageNet photos, "
    "whose terms of access allow non-commercial research and education only."
)


def read_validation(listing: Path) -> Photos:
    rows = [line.rsplit(",", 1) for line in listing.read_text("utf-8").splitlines() if line.strip()]
    paths, labels = [listing.parent / path for path, _ in rows], [int(label) for _, label in rows]
    return Photos.read(paths, labels, zoo_weights.labels("imagenet"), 224)


def measure(model: keras.Model, photos: Photos) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        evaluation = evaluate(open_runner(zoo.export(model, Path(folder, "model.tflite")).path), photos)
    return {f"top{count}": round(100 * evaluation.top(count), 1) for count in (1, 5)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--validation", type=Path, required=True)
    parser.add_argument("--data", required=True, help="the training photos, in words")
    args = parser.parse_args()

    photos = read_validation(args.validation)
    settings = json.loads((args.work / "settings.json").read_text("utf-8"))
    last = last_point(args.work)
    if last["step"] != settings["steps"]:
        parser.error(f"the run has finished only {last['step']} of {settings['steps']} steps")
    student, teacher = keras.saving.load_model(args.work / "student.keras"), settings.pop("teacher")
    unrounded = measure(student, photos)
    checksum = pack(student, args.model)
    options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in settings.items())
    write_card(
        args.model,
        checksum,
        data=args.data,
        recipe=f"python -m recipes.distil_imagenet {args.model} PHOTOS --work FOLDER {options}",
        teacher=hub.repository if (hub := PRESETS[teacher].hub) else teacher,
        licence=LICENCE,
        measured={
            "on": f"{len(photos):,} ImageNet validation photos at 224 px, float32 TFLite files",
            **measure(student, photos),
            "before_rounding_to_float16": unrounded,
            "teacher": measure(zoo.load(teacher), photos),
        },
    )


if __name__ == "__main__":
    main()
