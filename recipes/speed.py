"""The speed tables: each grouped model against its dense peer, turn about in LiteRT on one thread and on two.

python -m recipes.speed mobilenetv2|resnet50 [PHOTOS]

With a folder of PHOTOS to calibrate on, the table also has int8 files.
"""

import contextlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import zoo
from zoo.cli import main as command
from zoo.data.sources import as_images
from zoo.exporting.tflite import write_tflite
from zoo.graph import Graph, Node, Tensor
from zoo.layers import FLGC
from zoo.models.registry import PRESETS

# The peer of each family, and the rounds to time.
PEERS = {"mobilenetv2": (keras.applications.MobileNetV2, 200), "resnet50": (keras.applications.ResNet50, 30)}


def export_peer(application: Callable[..., keras.Model], side: int, path: Path) -> None:
    """A model of keras.applications, through TensorFlow's own converter."""
    peer = application(weights=None, input_tensor=keras.Input((side, side, 3), batch_size=1))
    path.write_bytes(tf.lite.TFLiteConverter.from_keras_model(peer).convert())


def with_fixed_groups(model: keras.Model) -> keras.Model:
    """The same shapes with no reordering at all, which is the limit of what grouping can give."""

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        if type(node.op) is not FLGC:
            return node.call(inputs)
        return keras.layers.Conv2D(node.op.filters, 1, groups=node.op.group_count, use_bias=False)(inputs[0])

    return Graph(model).rebuild(visit)


def main(dense: str, photos: str | None = None) -> None:
    keras.utils.set_random_seed(0)
    (application, rounds), preset = PEERS[dense], PRESETS[f"{dense}_flgc_g4"]
    grouped = zoo.load(preset.name)
    models = {
        dense: zoo.load(dense, input_size=preset.input_size),
        preset.name: grouped,
        "arbitrary_groups": zoo.load(preset.name, weights=None),
        "fixed_groups": with_fixed_groups(grouped),
    }
    sample = as_images(photos, grouped.input_shape[1:], 16).pixels(np.arange(16)) if photos else None
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        export_peer(application, preset.size[0], Path("keras.applications.tflite"))
        files = [zoo.export(model, f"{name}.tflite").path for name, model in models.items()]
        # Only their speed counts here, so they go without the check of accuracy.
        for name in (dense, preset.name, "fixed_groups") if photos else ():
            files.append(f"{name}_int8.tflite")
            write_tflite(models[name], Path(files[-1]), sample)
        for threads in ("1", "2"):
            command(["bench", "keras.applications.tflite", *files, "--rounds", str(rounds), "--threads", threads])


if __name__ == "__main__":
    main(*sys.argv[1:])
