"""The saved state of a training run: variables, and notes on how far it came."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from zoo.errors import ZooError
from zoo.files import replacing

FORMAT = 1


def save_checkpoint(path: Path, variables: Sequence[keras.Variable | np.ndarray], notes: dict[str, Any]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, *map(np.asarray, variables), notes=json.dumps(notes | {"format": FORMAT}))


def read_notes(path: Path) -> dict[str, Any]:
    try:
        with np.load(path) as saved:
            notes = json.loads(str(saved["notes"]))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ZooError(f"the checkpoint {path} is damaged: delete it to start again") from error
    if notes["format"] != FORMAT:
        raise ZooError(f"{path} has checkpoint format {notes['format']}: upgrade the package to read it")
    return notes


def read_checkpoint(path: Path, variables: Sequence[Any]) -> tuple[list[np.ndarray], dict[str, Any]]:
    """The saved value of each of the variables, and the notes."""
    notes = read_notes(path)
    with np.load(path) as saved:
        values = [saved[f"arr_{index}"] for index in range(len(saved.files) - 1)]
    if [value.shape for value in values] != [tuple(variable.shape) for variable in variables]:
        raise ZooError(f"the checkpoint {path} belongs to another model: delete it to start again")
    return values, notes


def restore_checkpoint(path: Path, variables: Sequence[keras.Variable]) -> dict[str, Any]:
    """Set the variables to their saved values, and return the notes."""
    values, notes = read_checkpoint(path, variables)
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
    return notes
