"""A script that converts the SavedModel in a folder to `model.tflite` in the same folder."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf


def convert(folder: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if (calibration := folder / "calibration.npy").exists():
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in np.load(calibration))
        # MediaPipe takes uint8 and refuses int8.
        converter.inference_input_type = converter.inference_output_type = tf.uint8
        # Per-channel dense layers would need a much newer runtime.
        converter._experimental_disable_per_channel_quantization_for_dense_layers = True
    (folder / "model.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    try:
        convert(Path(sys.argv[1]))
    except OSError as error:
        print(f"cannot write: {error.strerror}")
        raise
