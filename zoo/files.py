"""Writing files so that a failure leaves the earlier ones whole."""

import hashlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ZooError

PathLike = str | os.PathLike[str]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _draft_prefix(path: Path) -> str:
    return f".zoo-{zlib.crc32(os.fsencode(path.name)):08x}-"


def remove_drafts(path: Path) -> None:
    """Delete what killed runs left of their attempts to write `path`."""
    for scratch in path.parent.glob(f"{_draft_prefix(path)}*"):
        shutil.rmtree(scratch, ignore_errors=True)


def _scratch_beside(path: Path) -> tempfile.TemporaryDirectory[str]:
    if path.is_dir():
        raise ZooError(f"cannot write {path}: it is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=_draft_prefix(path), dir=path.parent)
    except OSError as error:
        cause = f"{path.parent} is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise ZooError(f"cannot write {path}: {cause}") from error


def check_writable(path: PathLike) -> None:
    """Raise now the error that writing `path` would raise later."""
    _scratch_beside(Path(path)).cleanup()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path, which takes the place of `path` only if the block succeeds."""
    path = Path(path)
    with _scratch_beside(path) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        # After a power cut, a name must not lead to bytes that never reached the disk.
        for written in filter(Path.is_file, Path(scratch).rglob("*")):
            with written.open("rb+") as file:
                os.fsync(file)
        draft.replace(path)


class Outputs(NamedTuple):
    """The three files of a command that makes a model."""

    exported: Path
    keras: Path
    report: Path

    @staticmethod
    def beside(exported: Path) -> "Outputs":
        """Raises now the error that writing any of them would raise later."""
        outputs = Outputs(exported, exported.with_suffix(".keras"), exported.with_suffix(".html"))
        for path in outputs:
            check_writable(path)
        return outputs

    def names(self) -> dict[str, str]:
        return {"output": str(self.exported), "keras": str(self.keras), "report": str(self.report)}

    @contextmanager
    def drafts(self) -> Iterator["Outputs"]:
        """No earlier file is replaced unless the block succeeds."""
        with replacing(self.exported) as exported, replacing(self.keras) as keras, replacing(self.report) as report:
            yield Outputs(exported, keras, report)


def check_export_path(path: Path, int8: bool) -> None:
    """Raise now if a model cannot be exported to `path`."""
    if path.suffix.lower() not in (".tflite", ".onnx"):
        raise ZooError(f"expected a file name that ends in .tflite or .onnx, received {path}")
    if int8 and path.suffix.lower() != ".tflite":
        raise ZooError(f"int8 is for .tflite files only, received {path}")
    check_writable(path)
