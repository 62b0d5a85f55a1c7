"""Layers for compact networks. They need only Keras and NumPy, and run on every Keras back end."""

from .flgc import FLGC
from .igcv2 import IGCV2, group_sizes
from .lcfc import LCFCDecoder, LCFCEncoder, Quantizer
from .non_local import NonLocal
from .normalization import BatchNorm
from .probabilities import Probabilities, labels_of
from .sparsity import StructuredSparsity
from .switches import set_learning
from .transfer_model import TransferModel
from .triplet import BatchHardTriplet

__all__ = [
    "FLGC",
    "IGCV2",
    "BatchHardTriplet",
    "BatchNorm",
    "LCFCDecoder",
    "LCFCEncoder",
    "NonLocal",
    "Probabilities",
    "Quantizer",
    "StructuredSparsity",
    "TransferModel",
    "group_sizes",
    "labels_of",
    "set_learning",
]
