"""Writing an ONNX file."""

import json
from pathlib import Path

import keras

from zoo.errors import ZooError
from zoo.runtime import ONNX_LABELS_KEY
from zoo_layers import labels_of

from .inference_graph import inference_function

_OPSET = 13


def write_onnx(model: keras.Model, path: Path) -> str:
    """Write float32 with any batch size. Returns the oldest runtime that runs the file."""
    import tf2onnx

    function, spec, _ = inference_function(model, batch=None)
    try:
        proto, _ = tf2onnx.convert.from_function(function, [spec], opset=_OPSET)
    except (ValueError, KeyError, AssertionError) as error:
        raise ZooError("tf2onnx cannot convert it") from error
    proto.metadata_props.add(key="input", value="Pixels in 0-255, channels last. The model normalises them itself.")
    if labels := labels_of(model):
        proto.metadata_props.add(key=ONNX_LABELS_KEY, value=json.dumps(labels))
    path.write_bytes(proto.SerializeToString())
    return f"ONNX opset {_OPSET}"
