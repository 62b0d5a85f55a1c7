"""The table of keras.applications: one model of each convolutional family, pruned, grouped, exported and timed.

    python -m recipes.applications --work FOLDER [MODEL...]

The weights are random, which changes neither shapes nor speed. Every export is compared with its Keras
model. The files stay in FOLDER, about 3 GB, so a new start only exports what is missing and times them all.
"""

import argparse
import json
import warnings
from pathlib import Path

import keras
import numpy as np

import zoo
from zoo.benchmark import benchmark
from zoo.files import replacing
from zoo.layers import FLGC
from zoo.training.statistics import calibrate

FAMILIES = (
    *("MobileNet", "MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "EfficientNetV2B0", "VGG16", "ResNet50"),
    *("ResNet50V2", "Xception", "DenseNet121", "InceptionV3", "ConvNeXtTiny", "InceptionResNetV2", "NASNetMobile"),
)


def export_forms(name: str, folder: Path) -> None:
    """Write each form of the model, and last of all `row.json`."""
    keras.utils.set_random_seed(0)
    # MobileNetV3 alone leaves its input size open.
    size = {"input_shape": (224, 224, 3)} if name.startswith("MobileNetV3") else {}
    model = getattr(keras.applications, name)(weights=None, **size)
    # Without true statistics a random network's signal dies out, and any file would match its constant output.
    calibrate(model, np.random.default_rng(0).uniform(0, 255, (2, *model.input_shape[1:])))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        forms = {"original": model, "pruned": zoo.prune.channels(model, 0.5)}
    grouped = zoo.to_flgc(model, 4)
    row = {
        "model": name,
        "all_followed": not any("cannot follow" in str(warning.message) for warning in caught),
        "grouped_layers": sum(isinstance(layer, FLGC) for layer in grouped.layers),
    }
    if row["grouped_layers"]:
        forms["grouped"] = grouped
    for form, net in forms.items():
        zoo.export(net, folder / f"{form}.tflite")
    with replacing(folder / "row.json") as draft:
        draft.write_text(json.dumps(row | {"forms": list(forms)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=FAMILIES)
    parser.add_argument("--work", type=Path, required=True)
    args = parser.parse_args()

    for name in args.models:
        if not (args.work / name / "row.json").exists():
            export_forms(name, args.work / name)
            keras.backend.clear_session()
    print("each form: milliseconds, speed-up, and its 10th percentile")
    for name in args.models:
        row = json.loads((args.work / name / "row.json").read_text())
        forms = row.pop("forms")
        timings = benchmark([args.work / name / f"{form}.tflite" for form in forms], 9)
        for form, timing in zip(forms, timings, strict=True):
            row[form] = [round(value, 2) for value in (timing.milliseconds, timing.speedup, timing.speedup_low)]
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
