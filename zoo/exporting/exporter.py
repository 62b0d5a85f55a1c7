"""The steps of an export: lower, convert, verify, keep."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from zoo.data.sources import as_images
from zoo.errors import ZooError
from zoo.files import PathLike, check_export_path, replacing
from zoo.graph import Graph
from zoo.runtime import KerasRunner, open_runner

from . import verification

_CALIBRATION_PHOTOS, _CHECKING_PHOTOS = 100, 300


@dataclass(frozen=True)
class Exported:
    """What was written, and how it compared with the Keras model."""

    path: str
    bytes: int
    oldest_runtime: str
    largest_difference: float
    int8: verification.Int8Check | None = None

    def __str__(self) -> str:
        check = self.int8 or f"matches the Keras model (largest difference {self.largest_difference:.0e})"
        return f"{self.path}: {self.bytes / 1e6:.2f} MB, needs {self.oldest_runtime} or later, {check}"


def export(model: keras.Model, path: PathLike, *, int8: Any = None, verbose: bool = True) -> Exported:
    """Write a Keras CNN as `.tflite` or `.onnx`, by the suffix of `path`.

    The file is run and compared with `model` first. If anything fails, `path` stays as it was.

    Args:
        int8: calibration photos, for an int8 TFLite file: a folder, a set from
            `zoo.data.from_folder`, an array of images, or batches.
        verbose: print the result.
    """
    path = Path(path)
    check_export_path(path, int8 is not None)
    if keras.backend.backend() != "tensorflow":
        raise ZooError("export needs Keras's TensorFlow back end: save the model, then run `zoo export` on the file")
    if isinstance(int8, bool):
        raise ZooError("expected int8 to be the calibration photos, such as int8=train or int8='photos/'")
    graph = Graph(model)
    shapes = [node.shape[1:] for node in graph.inputs]
    if len(shapes) != 1 or len(graph.outputs) != 1 or len(shapes[0]) != 3 or None in shapes[0]:
        raise ZooError(
            f"expected a model with one image input of a fixed size and one output, "
            f"received inputs {shapes} and {len(graph.outputs)} outputs"
        )
    images = None if int8 is None else as_images(int8, shapes[0], _CALIBRATION_PHOTOS + _CHECKING_PHOTOS)

    with replacing(path) as draft:
        int8_check = None
        try:
            runtime, difference = _write_float(model, draft)
        except ZooError as error:
            raise ZooError(f"cannot export the layer {_first_failing_layer(graph, path.suffix)}: {error}") from error
        if images is not None:
            from .tflite import write_tflite

            order = np.random.default_rng(0).permutation(len(images))
            calibration, rest = np.split(order, [min(_CALIBRATION_PHOTOS, -(-len(order) // 2))])
            try:
                runtime = write_tflite(model, draft, images.pixels(calibration))
                runner = open_runner(draft)
            except ZooError as error:
                raise ZooError(f"the model converts in float32 but not in int8: {error}") from error
            checking = rest[:_CHECKING_PHOTOS] if len(rest) else calibration
            int8_check, difference = verification.check_int8(KerasRunner(model), runner, images, checking)
        result = Exported(str(path), draft.stat().st_size, runtime, difference, int8_check)
    if verbose:
        print(result)
    return result


def _write_float(model: keras.Model, path: Path) -> tuple[str, float]:
    """Write and verify a float32 file. Returns the oldest runtime for it, and its largest difference."""
    from .onnx import write_onnx
    from .tflite import write_tflite

    runtime = write_onnx(model, path) if path.suffix.lower() == ".onnx" else write_tflite(model, path)
    return runtime, verification.check_float(model, open_runner(path))


def _first_failing_layer(graph: Graph, suffix: str) -> str:
    """Find by bisection the first layer that cannot be exported. Converters seldom say."""
    nodes = list(graph.nodes.values())
    good, bad = 0, len(nodes) - 1
    with tempfile.TemporaryDirectory() as folder:
        while bad - good > 1:
            middle = (good + bad) // 2
            done = set(nodes[: middle + 1])
            part = graph.rebuild(outputs=[node.name for node in nodes if node in done and done.isdisjoint(node.users)])
            rows = [keras.ops.cast(keras.layers.Flatten()(output), "float32") for output in part.outputs]
            try:
                _write_float(
                    keras.Model(part.input, keras.ops.concatenate(rows, axis=1)),
                    Path(folder, f"part{suffix}"),
                )
                good = middle
            except ZooError:
                bad = middle
    return f"{nodes[bad].name!r} ({type(nodes[bad].op).__name__})"
