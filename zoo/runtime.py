"""Running a model of any kind on photos. A `.tflite` or `.onnx` file needs neither TensorFlow nor Keras."""

import io
import json
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.models.registry import find_preset

if TYPE_CHECKING:
    import keras

LABELS_FILE = "labels.txt"
ONNX_LABELS_KEY = "labels"


class Runner(Protocol):
    shape: tuple[int, ...]
    """The shape of one input image."""
    labels: list[str] | None

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """The model's first output for a batch of images."""


class TFLiteRunner:
    def __init__(self, path: PathLike, threads: int = 1, content: bytes | None = None) -> None:
        from ai_edge_litert.interpreter import Interpreter

        content = content or read_file(path)
        try:
            self.interpreter = Interpreter(model_content=content, num_threads=threads)
            self.interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ZooError(f"LiteRT cannot run {path}: {_first_line(error)}") from error
        self._input, self._outputs = (
            self.interpreter.get_input_details()[0],
            self.interpreter.get_output_details(),
        )
        self.shape = tuple(int(side) for side in self._input["shape"][1:])
        self.labels = None
        if zipfile.is_zipfile(io.BytesIO(content)):
            with zipfile.ZipFile(io.BytesIO(content)) as files:
                if LABELS_FILE in files.namelist():
                    self.labels = files.read(LABELS_FILE).decode().removesuffix("\n").split("\n")

    def set_input(self, image: np.ndarray) -> None:
        scale, zero = self._input["quantization"]
        if scale:
            limits = np.iinfo(self._input["dtype"])
            image = np.clip(np.round(image / scale + zero), limits.min, limits.max)
        self.interpreter.set_tensor(self._input["index"], image[None].astype(self._input["dtype"]))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        scale, zero = self._outputs[0]["quantization"]
        results = []
        for image in images:
            self.set_input(image)
            self.interpreter.invoke()
            results.append(self.interpreter.get_tensor(self._outputs[0]["index"])[0].astype("float32"))
        return (np.stack(results) - zero) * (scale or 1)


class OnnxRunner:
    def __init__(self, path: PathLike) -> None:
        import onnxruntime

        content = read_file(path)
        try:
            self._session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base class
            raise ZooError(f"onnxruntime cannot run {path}: {_first_line(error)}") from error
        self._input = self._session.get_inputs()[0]
        self.shape = tuple(self._input.shape[1:])
        self.labels = json.loads(self._session.get_modelmeta().custom_metadata_map.get(ONNX_LABELS_KEY, "null"))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        feeds = ({self._input.name: image[None].astype("float32")} for image in images)
        return np.concatenate([self._session.run(None, feed)[0] for feed in feeds])


class KerasRunner:
    def __init__(self, model: "keras.Model") -> None:
        from zoo_layers import labels_of

        self._model = model
        self.shape = tuple(model.input_shape[1:])
        self.labels = labels_of(model)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.asarray(self._model.predict_on_batch(images.astype("float32")), "float32")


def open_keras(model: str, size: int | None = None) -> "keras.Model":
    """A zoo name, at an input `size` if given, or a `.keras` file as a Keras model."""
    suffix = Path(model).suffix.lower()
    if suffix != ".keras":
        if suffix:
            raise ZooError(f"expected a zoo name or a .keras file, received {model}")
        find_preset(model)
        from zoo.models.loading import load

        return load(model, input_size=size)
    if size is not None:
        raise ZooError(f"{model} has its own input size: only a zoo name takes another")
    read_file(model)
    if not zipfile.is_zipfile(model):
        raise ZooError(f"cannot open {model}: it is damaged or not a Keras model")
    import keras

    try:
        return keras.saving.load_model(Path(model).absolute(), compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise ZooError(f"cannot open {model}: {_first_line(error)}") from error


def open_runner(model: PathLike) -> Runner:
    """A zoo name, or a `.keras`, `.tflite` or `.onnx` file."""
    suffix = Path(model).suffix.lower()
    if suffix == ".tflite":
        return TFLiteRunner(model)
    return OnnxRunner(model) if suffix == ".onnx" else KerasRunner(open_keras(str(model)))


def photo_size(runner: Runner) -> tuple[int, int]:
    """The height and width at which `runner` takes photos."""
    if len(runner.shape) != 3 or runner.shape[2] != 3 or not all(isinstance(side, int) for side in runner.shape):
        raise ZooError(f"expected a model that takes RGB photos of a fixed size, but its input is {runner.shape}")
    return runner.shape[0], runner.shape[1]


def top_labels(labels: list[str], scores: np.ndarray, count: int) -> list[dict[str, Any]]:
    return [{"label": labels[i], "score": float(scores[i])} for i in np.argsort(-scores, kind="stable")[:count]]


def read_file(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ZooError(f"cannot open {path}: {error.strerror}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
