"""The stored form of a gallery: a safetensors file, whose arrays are mapped and not read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from zoo.errors import ZooError
from zoo.files import replacing

FORMAT = 1
_KIND = "zoo-gallery"
_TYPES = {"vectors": "<f4", "fingerprint": "<f4", "ends": "<i8", "entries": "u1"}


class Entry(NamedTuple):
    path: str
    """From the folder of the gallery file."""
    identity: str
    sha256: str


@dataclass(frozen=True)
class Stored:
    model: str
    threshold: float | None
    fingerprint: np.ndarray
    vectors: np.ndarray
    ends: np.ndarray
    entries: np.ndarray

    def entry(self, row: int) -> Entry:
        return Entry(*json.loads(self.entries[self.ends[row - 1] if row else 0 : self.ends[row]].tobytes()))


def write(
    path: Path,
    model: str,
    threshold: float | None,
    fingerprint: np.ndarray,
    vectors: np.ndarray,
    entries: Sequence[Entry],
) -> None:
    texts = [json.dumps(entry).encode() for entry in entries]
    arrays = {
        "vectors": vectors,
        "fingerprint": fingerprint,
        "ends": np.cumsum([len(text) for text in texts]),
        "entries": np.frombuffer(b"".join(texts), "u1"),
    }
    notes = json.dumps({"format": FORMAT, "model": model, "threshold": threshold})
    with replacing(path) as draft:
        typed = {name: np.ascontiguousarray(array, _TYPES[name]) for name, array in arrays.items()}
        safetensors.numpy.save_file(typed, draft, {_KIND: notes})


def read(path: Path) -> Stored:
    try:
        with path.open("rb") as file, safetensors.safe_open(path, "numpy") as checked:
            notes = json.loads((checked.metadata() or {})[_KIND])
            # The library has checked the header, but it would copy the arrays.
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            content = np.asarray(np.memmap(file, mode="r", offset=file.tell()))
    except OSError as error:
        raise ZooError(f"cannot open {path}: {error.strerror}") from error
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ZooError(f"cannot open {path}: it is damaged or not a gallery") from error
    if notes["format"] != FORMAT:
        raise ZooError(f"{path} has gallery format {notes['format']}: upgrade the package to read it")
    arrays = {
        name: content[slice(*header[name]["data_offsets"])].view(dtype).reshape(header[name]["shape"])
        for name, dtype in _TYPES.items()
    }
    return Stored(notes["model"], notes["threshold"], **arrays)
