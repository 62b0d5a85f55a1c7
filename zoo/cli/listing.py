"""`zoo list`. It has a module of its own, so that it imports nothing slow."""

from argparse import Namespace

import zoo_weights
from zoo.models.registry import PRESETS

from .text import Result, table


def run_list(args: Namespace) -> Result:
    models = [
        {
            "name": preset.name,
            "description": preset.description,
            "input_size": preset.input_size,
            "weights": preset.weights,
            "measured": (zoo_weights.card(preset.name) or {}).get("measured"),
        }
        for preset in PRESETS.values()
    ]
    rows = [(p.name, f"{p.size_text} px", p.weights or "none", p.description) for p in PRESETS.values()]
    return models, table([("name", "input", "trained weights", "description"), *rows])
