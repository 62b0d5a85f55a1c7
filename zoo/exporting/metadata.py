"""TFLite model metadata: the input description and labels that MediaPipe and Android Studio read.

It is a flatbuffer of the `M001` schema in a buffer of the model. The labels follow the model as an
uncompressed zip. Tables are written here as {field number in that schema: value}.
"""

import zipfile
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from zoo.runtime import LABELS_FILE

_FEATURE_CONTENT, _IMAGE_CONTENT = 1, 2
_RGB, _GREY = 1, 2
_NORMALISATION = 1
_AXIS_LABELS = 2


def write_with_metadata(content: bytes, path: Path, name: str, labels: list[str] | None) -> str:
    """Write the converted model with its metadata. Returns the oldest runtime version that runs it."""
    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(content))
    graph = model.subgraphs[0]
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = list(_describe(name, graph.tensors[graph.inputs[0]].shape[-1], bool(labels)))
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    (version,) = (model.buffers[item.buffer].data for item in model.metadata if item.name == b"min_runtime_version")
    model.buffers.append(buffer)
    model.metadata.append(entry)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    if labels:
        with zipfile.ZipFile(path, "a") as files:
            files.writestr(zipfile.ZipInfo(LABELS_FILE), "".join(f"{label}\n" for label in labels))
    return bytes(version).rstrip(b"\0").decode()


def _describe(name: str, channels: int, has_labels: bool) -> bytes:
    image = {
        0: "image",
        1: "Pixels in 0-255, channels last. The model normalises them itself.",
        3: {0: _IMAGE_CONTENT, 1: {0: _GREY if channels == 1 else _RGB}},
        4: [{0: _NORMALISATION, 1: {0: np.zeros(1, "float32"), 1: np.ones(1, "float32")}}],
        5: {0: np.full(1, 255, "float32"), 1: np.zeros(1, "float32")},
    }
    output: dict[int, Any] = {0: "probabilities" if has_labels else "output", 3: {0: _FEATURE_CONTENT, 1: {}}}
    if has_labels:
        output[6] = [{0: LABELS_FILE, 2: _AXIS_LABELS}]
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, {0: name, 3: [{2: [image], 3: [output]}], 7: "1.0.0"}), file_identifier=b"M001")
    return bytes(builder.Output())


def _write(builder: flatbuffers.Builder, value: Any) -> int:
    """Write a string, a float vector, a vector of tables, or a table, whose integers are all one byte."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    children = {slot: _write(builder, item) for slot, item in value.items() if not isinstance(item, int)}
    builder.StartObject(max(value, default=0) + 1)
    for slot, item in value.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            builder.PrependUint8Slot(slot, item, 0)
    return builder.EndObject()
