"""Trained weights, each with a card that says how they were made and what they score."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


def card(name: str) -> dict[str, Any] | None:
    """The card of a model's weights, or `None` if the package has no weights for it."""
    path = FOLDER / f"{name}.json"
    return json.loads(path.read_text("utf-8")) if path.exists() else None


def labels(data_set: str) -> list[str]:
    """The class names of a data set, in the order of a model's outputs."""
    return (FOLDER / f"{data_set}_labels.txt").read_text("utf-8").splitlines()
