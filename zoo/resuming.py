"""What lets a long command be killed and started again: one run at a time, and a folder for its finished parts."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np

from zoo.errors import ZooError
from zoo.files import remove_drafts

FORMAT = 1


def run_id(settings: object, arrays: Iterable[np.ndarray]) -> str:
    """A name for all that a run's results depend on. Checkpoints store it, so it must never change."""
    digest = hashlib.sha256(repr(settings).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Workspace:
    scratch: Path
    """An empty folder, for files that are not worth keeping."""
    _runs: Path

    def kept_for(self, run: str) -> Path:
        """The folder with what earlier starts of this run finished. What other runs left is deleted."""
        folder = self._runs / f"{FORMAT}-{run[:32]}"
        for other in set(self._runs.glob("*")) - {folder}:
            shutil.rmtree(other)
        folder.mkdir(parents=True, exist_ok=True)
        return folder


@contextmanager
def workspace(output: Path, *others: Path) -> Iterator[Workspace]:
    """Be the only run that writes these files. The folder beside `output` outlasts the block only if that fails."""
    with ExitStack() as stack:
        folder, *_ = [stack.enter_context(_claimed(path)) for path in dict.fromkeys((output, *others))]
        scratch, runs = folder / "scratch", folder / "runs"
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True)
            yield Workspace(scratch, runs)
            shutil.rmtree(runs, ignore_errors=True)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if not any(runs.glob("*/*")):
                shutil.rmtree(runs, ignore_errors=True)


@contextmanager
def _claimed(path: Path) -> Iterator[Path]:
    """Lock one file, and delete the drafts of it that a killed run left. Gives the folder that holds the lock."""
    folder = path.with_name(f"{path.name}.zoo-resume")
    lock = filelock.FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ZooError(f"another run is writing {path}: wait for it, or choose another name") from None
    try:
        remove_drafts(path)
        yield folder
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink(missing_ok=True)
            folder.rmdir()
