"""Running TensorFlow's TFLite converter."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.errors import ZooError

_SCRIPT = Path(__file__).with_name("converter_process.py")


def convert(signatures: Any, variables: Sequence[keras.Variable], calibration: np.ndarray | None = None) -> bytes:
    """The file for one `tf.function`, or for several by name. It is int8 if given `calibration` images."""
    module = tf.Module()
    module.held = [getattr(variable, "value", variable) for variable in variables]
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
        if calibration is not None:
            np.save(Path(folder, "calibration.npy"), calibration)
        # The converter aborts on some graphs, which would take the caller's trained model with it.
        done = subprocess.run([sys.executable, "-P", _SCRIPT, folder], capture_output=True, check=False)
        if cause := done.stdout.partition(b"cannot write: ")[2]:
            raise OSError(f"cannot write to {tempfile.gettempdir()}: {cause.decode().strip()}")
        if done.returncode:
            raise ZooError("TensorFlow's converter cannot express it with TFLite's builtin operators")
        return Path(folder, "model.tflite").read_bytes()
