"""A bundle: the folder with the two halves of a model, and what ties them together."""

import hashlib
import json
import threading
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.files import PathLike, sha256
from zoo.runtime import TFLiteRunner, read_file

from .wire import TOP, Codec

FORMAT = 1
NOTES, DEVICE, SERVER = "bundle.json", "device.tflite", "server.tflite"


def write_notes(folder: Path, bits: int, labels: list[str]) -> None:
    """Make a bundle of the two files in `folder`."""
    notes: dict[str, Any] = {
        "format": FORMAT,
        "input": TFLiteRunner(folder / DEVICE).shape,
        "features": TFLiteRunner(folder / SERVER).shape,
        "bits": bits,
        "labels": labels,
        "sha256": {name: sha256(folder / name) for name in (DEVICE, SERVER)},
    }
    notes["id"] = hashlib.sha256(json.dumps(notes).encode()).hexdigest()[:16]
    (folder / NOTES).write_text(json.dumps(notes, indent=2) + "\n", "utf-8")


class Bundle:
    """An open bundle, which any thread may use. A half is read when first needed, so the other may be missing.

    Calling it on a batch of photos runs both halves here, through the wire format.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder, self._local = Path(folder), threading.local()
        self._contents: dict[str, bytes] = {}
        try:
            notes = json.loads((self.folder / NOTES).read_bytes())
            if notes["format"] != FORMAT:
                raise ZooError(f"{folder} has bundle format {notes['format']}: upgrade the package to read it")
            self.shape: tuple[int, ...] = tuple(notes["input"])
            self.labels: list[str] | None = list(notes["labels"])
            self.codec = Codec(tuple(notes["features"]), notes["bits"], bytes.fromhex(notes["id"]))
            self._checksums = {name: notes["sha256"][name] for name in (DEVICE, SERVER)}
        except ZooError:
            raise
        except OSError as error:
            raise ZooError(f"{folder} is not a bundle from `zoo split`: {NOTES}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise ZooError(f"cannot open {self.folder / NOTES}: it is damaged") from error

    def encode(self, pixels: np.ndarray) -> bytes:
        """The device's work: from one photo of size `shape` to a message."""
        return self.codec.encode(self.half(DEVICE)(pixels[None])[0].clip(0, TOP))

    def answer(self, message: bytes) -> np.ndarray:
        """The server's work: from a message to the probabilities."""
        return self.half(SERVER)(self.codec.decode(message)[None])[0]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.array([self.answer(self.encode(pixels)) for pixels in images])

    def half(self, name: str) -> TFLiteRunner:
        """The calling thread's own interpreter for `DEVICE` or `SERVER`."""
        runners, path = vars(self._local), self.folder / name
        if name not in self._contents:
            content = read_file(path)
            if hashlib.sha256(content).hexdigest() != self._checksums[name]:
                raise ZooError(f"{path} is damaged, or belongs to another bundle")
            self._contents[name] = content
        if name not in runners:
            runners[name] = TFLiteRunner(path, content=self._contents[name])
        return runners[name]
