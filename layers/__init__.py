"""Layers for compact networks. They need only Keras and NumPy, and run on every Keras back end."""

from .flgc import FLGC
from .normalization import BatchNorm
from .probabilities import Probabilities, labels_of
from .sparsity import StructuredSparsity
from .switches import set_learning
from .transfer_model import TransferModel

__all__ = ["FLGC", "BatchNorm", "Probabilities", "StructuredSparsity", "TransferModel", "labels_of", "set_learning"]
