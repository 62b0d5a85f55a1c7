"""Writing a TFLite file."""

from pathlib import Path

import keras
import numpy as np

from zoo_layers import labels_of

from .converter import convert
from .inference_graph import inference_function
from .metadata import write_with_metadata


def write_tflite(model: keras.Model, path: Path, calibration: np.ndarray | None = None) -> str:
    """Write float32, or int8 if given `calibration` images. Returns the oldest runtime that runs the file."""
    function, _, lowered = inference_function(model, batch=1)
    content = convert(function, lowered.variables, None if calibration is None else _with_full_range(calibration))
    return f"TensorFlow Lite {write_with_metadata(content, path, model.name, labels_of(model))}"


def _with_full_range(images: np.ndarray) -> np.ndarray:
    """Give photos a black and a white pixel, so that the uint8 input is exactly the photo's bytes."""
    if images.min() < 0 or not 16 < images.max() <= 255:
        return images
    images = images.copy()
    images[0, 0, 0], images[0, -1, -1] = 0, 255
    return images
