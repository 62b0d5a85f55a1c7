"""What every publishing recipe does: pack the weights of a run, and write their card."""

import json
from pathlib import Path
from typing import Any

import keras

import zoo_weights
from zoo.models import weight_files


def last_point(work: Path) -> dict[str, Any]:
    """The latest point of a run's curve."""
    return json.loads((work / "curve.jsonl").read_text("utf-8").splitlines()[-1])


def pack(model: keras.Model, name: str) -> str:
    """Write the packaged weights, and round those of `model` as they are rounded. Returns their checksum."""
    path = zoo_weights.FOLDER / f"{name}.npz"
    weight_files.save_packed(model, path)
    weight_files.load_packed(model, path, weight_files.sha256(path))
    return weight_files.sha256(path)


def write_card(name: str, checksum: str, **entries: Any) -> None:
    text = json.dumps({"format": weight_files.FORMAT, "sha256": checksum, **entries}, indent=2)
    (zoo_weights.FOLDER / f"{name}.json").write_text(text + "\n", "utf-8")
    print(text)
