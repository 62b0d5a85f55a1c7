"""Write the model table from the registry, the cards and `docs/model_figures.json`.

    python -m recipes.model_table [--measure FOLDER --validation LIST]

`--measure` first renews that file: it exports every model into FOLDER, unless it is there already, and
times them turn about with Keras's MobileNetV2. Downloaded weights have no card, so it scores them on
LIST, which is as for `recipes.publish`.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import keras
import numpy as np

import zoo
import zoo_weights
from zoo.benchmark import benchmark
from zoo.evaluation import evaluate
from zoo.layers import FLGC
from zoo.models.registry import PRESETS, Preset
from zoo.runtime import open_runner
from zoo.training.grouping import choose_groups
from zoo.training.statistics import calibrate

from .imagenet import read_validation
from .speed import export_peer

PAGE = Path(__file__).parents[1] / "docs" / "models.md"
FIGURES = PAGE.with_name("model_figures.json")
HEADER = "| name | px | MB | MAdds | ms | speed | accuracy | published | weights |"


def as_recipes_leave_it(name: str) -> keras.Model:
    """Random weights, with groups of the pattern that trained weights have. They run just as fast."""
    model = zoo.load(name, weights=None)
    if grouped := {layer.name: np.ones(layer.kernel.shape[2]) for layer in model.layers if isinstance(layer, FLGC)}:
        choose_groups(model, grouped, tries=1)
    # Without true statistics the signal dies out, and leaves an embedder nothing to normalise.
    calibrate(model, np.random.default_rng(0).uniform(0, 255, (4, *model.input_shape[1:])))
    return model


def measure(folder: Path, validation: Path) -> dict[str, dict[str, Any]]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, preset in PRESETS.items():
        if not (counted := folder / f"{name}.json").exists():
            model = zoo.load(name) if preset.weights else as_recipes_leave_it(name)
            path = zoo.export(model, folder / f"{name}.tflite").path
            figures: dict[str, float] = {"madds": zoo.cost(model).madds}
            if preset.hub:
                photos = read_validation(validation, preset.size[0])
                figures["top1"] = round(100 * evaluate(open_runner(path), photos).accuracy, 1)
            counted.write_text(json.dumps(figures))
            keras.backend.clear_session()
    if not (peer := folder / "peer.tflite").exists():
        export_peer(keras.applications.MobileNetV2, 224, peer)
    timings = benchmark([peer, *(folder / f"{name}.tflite" for name in PRESETS)], 25)[1:]
    return {
        name: json.loads((folder / f"{name}.json").read_text())
        | {"bytes": timing.bytes, "milliseconds": round(timing.milliseconds, 2), "speedup": round(timing.speedup, 2)}
        for name, timing in zip(PRESETS, timings, strict=True)
    }


def row(preset: Preset, figures: dict[str, Any]) -> list[Any]:
    card = zoo_weights.card(preset.name)
    measured = card["measured"] if card else figures
    accuracy = " / ".join(f"{measured[key]:.1f}" for key in ("top1", "rank1", "mAP") if key in measured)
    weights = card["training"] if card else f"`{preset.hub.repository}`" if preset.hub else "untrained"
    return [
        *(f"`{preset.name}`", preset.size_text, f"{figures['bytes'] / 1e6:.1f}", f"{figures['madds'] / 1e6:,.0f}M"),
        *(f"{figures['milliseconds']:.2f}", f"{figures['speedup']:.2f}×"),
        *(accuracy, preset.published, weights),
    ]


def table() -> str:
    figures = json.loads(FIGURES.read_text("utf-8"))
    rows = [f"| {' | '.join(map(str, row(preset, figures[name])))} |" for name, preset in PRESETS.items()]
    return "\n".join([HEADER, "|---" * (HEADER.count("|") - 1) + "|", *rows, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--measure", type=Path, metavar="FOLDER")
    parser.add_argument("--validation", type=Path, metavar="LIST")
    args = parser.parse_args()
    if args.measure:
        if not args.validation:
            parser.error("--measure needs --validation")
        FIGURES.write_text(json.dumps(measure(args.measure, args.validation), indent=2) + "\n", "utf-8")
    page = re.sub(re.escape(HEADER) + r"\n(\|.*\n)*", lambda _: table(), PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
