"""Writing a TFLite file."""

import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from zoo.errors import ZooError
from zoo_layers import labels_of

from .inference_graph import inference_function
from .metadata import write_with_metadata

_CONVERTER = Path(__file__).with_name("converter_process.py")


def write_tflite(model: keras.Model, path: Path, calibration: np.ndarray | None = None) -> str:
    """Write float32, or int8 if given `calibration` images. Returns the oldest runtime that runs the file."""
    function, _, lowered = inference_function(model, batch=1)
    module = tf.Module()
    module.held = [getattr(variable, "value", variable) for variable in lowered.variables]
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, function, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
        if calibration is not None:
            np.save(Path(folder, "calibration.npy"), _with_full_range(calibration))
        # The converter aborts on some graphs, which would take the caller's trained model with it.
        done = subprocess.run([sys.executable, "-P", _CONVERTER, folder], capture_output=True, check=False)
        if done.returncode:
            raise ZooError("TensorFlow's converter cannot express it with TFLite's builtin operators")
        content = Path(folder, "model.tflite").read_bytes()
    return f"TensorFlow Lite {write_with_metadata(content, path, model.name, labels_of(model))}"


def _with_full_range(images: np.ndarray) -> np.ndarray:
    """Give photos a black and a white pixel, so that the uint8 input is exactly the photo's bytes."""
    if images.min() < 0 or not 16 < images.max() <= 255:
        return images
    images = images.copy()
    images[0, 0, 0], images[0, -1, -1] = 0, 255
    return images
