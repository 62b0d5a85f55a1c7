"""The speed table: the flagship against dense MobileNetV2, turn about in LiteRT on one thread.

python -m recipes.speed
"""

import contextlib
import tempfile
from pathlib import Path

import keras
import tensorflow as tf

import zoo
from zoo.cli import main as command
from zoo.graph import Graph, Node, Tensor
from zoo.layers import FLGC

FLAGSHIP = "mobilenetv2_flgc_g4"


def with_fixed_groups(model: keras.Model) -> keras.Model:
    """The same shapes with no reordering at all, which is the limit of what grouping can give."""

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        if type(node.op) is not FLGC:
            return node.call(inputs)
        return keras.layers.Conv2D(node.op.filters, 1, groups=node.op.group_count, use_bias=False)(inputs[0])

    return Graph(model).rebuild(visit)


def main() -> None:
    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        peer = keras.applications.MobileNetV2(weights=None, input_tensor=keras.Input((224, 224, 3), batch_size=1))
        Path("keras.applications.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(peer).convert())
        models = {
            "mobilenetv2": zoo.load("mobilenetv2"),
            FLAGSHIP: zoo.load(FLAGSHIP),
            "arbitrary_groups": zoo.load(FLAGSHIP, weights=None),
            "fixed_groups": with_fixed_groups(zoo.load(FLAGSHIP)),
        }
        files = [zoo.export(model, f"{name}.tflite").path for name, model in models.items()]
        command(["bench", "keras.applications.tflite", *files, "--rounds", "200"])


if __name__ == "__main__":
    main()
