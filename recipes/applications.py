"""The table of keras.applications: one model of each convolutional family, pruned, grouped, exported and timed.

    python -m recipes.applications --work FOLDER [MODEL...]

The weights are random, which changes neither shapes nor speed. Every export is compared with its Keras
model. Finished rows are kept in FOLDER/rows.jsonl, and a new start goes on after them.
"""

import argparse
import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np

import zoo
from zoo.benchmark import benchmark
from zoo.graph import Graph
from zoo.layers import FLGC

FAMILIES = (
    *("MobileNet", "MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "EfficientNetV2B0", "VGG16", "ResNet50"),
    *("ResNet50V2", "Xception", "DenseNet121", "InceptionV3", "ConvNeXtTiny", "InceptionResNetV2", "NASNetMobile"),
)


def with_true_statistics(model: keras.Model) -> keras.Model:
    """Without them a random network's signal dies out, and any file would match its constant output."""
    for node in Graph(model).nodes.values():
        if isinstance(node.op, keras.layers.BatchNormalization):
            node.op.momentum = 0.0
    model(np.random.default_rng(0).uniform(0, 255, (2, *model.input_shape[1:])).astype("float32"), training=True)
    return model


def measure(name: str) -> dict[str, Any]:
    keras.utils.set_random_seed(0)
    # MobileNetV3 alone leaves its input size open.
    size = {"input_shape": (224, 224, 3)} if name.startswith("MobileNetV3") else {}
    model = with_true_statistics(getattr(keras.applications, name)(weights=None, **size))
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
    with tempfile.TemporaryDirectory() as folder:
        paths = [zoo.export(net, Path(folder, f"{form}.tflite"), verbose=False).path for form, net in forms.items()]
        for form, timing in zip(forms, benchmark(paths, 9), strict=True):
            row[form] = [round(value, 2) for value in (timing.milliseconds, timing.speedup, timing.speedup_low)]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=FAMILIES)
    parser.add_argument("--work", type=Path, required=True)
    args = parser.parse_args()

    args.work.mkdir(parents=True, exist_ok=True)
    with (args.work / "rows.jsonl").open("a+") as rows:
        rows.seek(0)
        done = [json.loads(line)["model"] for line in rows]
        print("each form: milliseconds, speed-up, and its 10th percentile")
        for name in args.models:
            if name not in done:
                row = json.dumps(measure(name))
                print(row, flush=True)
                print(row, file=rows, flush=True)
                keras.backend.clear_session()


if __name__ == "__main__":
    main()
