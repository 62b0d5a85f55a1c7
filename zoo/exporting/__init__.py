"""`zoo.export`: a Keras model as a verified TFLite or ONNX file."""

from .exporter import Exported, export

__all__ = ["Exported", "export"]
