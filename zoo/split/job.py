"""The whole of `zoo split`: from a model and its photos to a bundle and its report."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.benchmark import benchmark
from zoo.data.folders import find_classes, find_split
from zoo.data.photos import Photos
from zoo.errors import ZooError
from zoo.evaluation import evaluate, photos_for, reworking_id
from zoo.files import PathLike, check_writable, replacing
from zoo.resuming import workspace
from zoo.runtime import KerasRunner, open_keras, open_runner

from .bundle import DEVICE, SERVER, Bundle, write_notes
from .report import split_report
from .rivals import best_rival, measure_rivals

if TYPE_CHECKING:
    from .search import Setting

REPORT = "report.html"
_MEGABITS, _ROUND_TRIP_MS = (0.1, 1, 10, 100), 20
_MOST_REPORTED = 1000


def make_bundle(
    model: PathLike,
    photos: PathLike,
    output: PathLike,
    *,
    budget: float = 1.0,
    device_share: float = 0.5,
    slowdown: float = 20.0,
    cut: str | None = None,
    steps: int = 100,
    seed: int = 0,
) -> dict[str, Any]:
    """Write the folder `output`, which appears only once it is whole. Returns the figures of the run.

    Args:
        model: a zoo name or a .keras file.
        budget: the points of accuracy that may be lost.
        device_share: the most of the original's multiply-adds that the device may have, its encoder included.
        slowdown: how many times slower than this machine the device is, for the report.
        cut: the last layer on the device, in place of a search.
        steps: of training for each trial.
    """
    output = Path(output)
    if not (0 <= budget <= 100 and 0 < device_share <= 1 and 0 < slowdown < np.inf and steps >= 1):
        raise ZooError("expected a budget of 0 to 100, a device share up to 1, and a slowdown and steps above 0")
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise ZooError(f"{output} exists, and devices may depend on it: choose another name, or delete it")
    check_writable(output.with_name(f"{output.name}.draft"))
    find_classes(find_split(photos)[0])

    from zoo.costs import cost
    from zoo.exporting import export

    from .cutting import find_cut
    from .search import search

    original = open_keras(str(model))
    if cut:
        find_cut(original, cut)
    with workspace(output) as work:
        train, tuning, val = photos_for(KerasRunner(original), photos, seed)
        whole = Path(export(original, work.scratch / "whole.tflite", verbose=False).path)
        kept = work.kept_for(reworking_id(model, (train, tuning), device_share, cut, steps, seed))
        resumed = any(kept.iterdir())
        best, tried = search(
            original,
            train,
            tuning,
            budget=budget / 100,
            share=device_share,
            cut=cut,
            steps=steps,
            seed=seed,
            folder=kept,
        )
        device, server = best.compressor.halves(best.channels)
        if output.exists():
            output.rmdir()
        with replacing(output) as draft:
            export(device, draft / DEVICE, verbose=False)
            export(server, draft / SERVER, verbose=False)
            write_notes(draft, best.bits, train.class_names)
            summary = {
                "output": str(output),
                "report": str(output / REPORT),
                "resumed": resumed,
                **_row(best),
                "budget": budget,
                "budget_met": best.expected_loss <= budget / 100,
                "device_share": cost(device).total_madds / cost(original).total_madds,
                "tuning_photos": len(tuning),
                **_measure(draft, whole, val.sample(_MOST_REPORTED), slowdown),
                "tried": [_row(setting) for setting in tried],
            }
            page = split_report(summary | {"file": output.name, "model": Path(model).name})
            (draft / REPORT).write_text(page, "utf-8", "replace")
    return summary


def _row(setting: "Setting") -> dict[str, Any]:
    return {entry.name: getattr(setting, entry.name) for entry in fields(setting) if entry.repr}


def _measure(folder: Path, whole: Path, photos: Photos, slowdown: float) -> dict[str, Any]:
    """The figures of the exported files, on photos that the search has not seen."""
    bundle, original = Bundle(folder), open_runner(whole)
    messages = [bundle.encode(pixels) for batch in photos.batches(16, "evaluating") for pixels in batch]
    size = float(np.mean([len(message) for message in messages]))
    accuracy = float(np.mean([bundle.answer(message).argmax() for message in messages] == photos.labels))
    rivals = measure_rivals(original, photos)
    rival = best_rival(rivals, accuracy)
    whole_ms, device_ms, server_ms = (t.milliseconds for t in benchmark([whole, folder / DEVICE, folder / SERVER], 20))
    links = [
        {
            "megabits": megabits,
            "split": slowdown * device_ms + _ROUND_TRIP_MS + size / megabits / 125 + server_ms,
            "device": slowdown * whole_ms,
            "server": slowdown * rival.encoding_ms + _ROUND_TRIP_MS + rival.bytes / megabits / 125 + whole_ms,
        }
        for megabits in _MEGABITS
    ]
    return {
        "bytes": size,
        "accuracy": accuracy,
        "original_accuracy": evaluate(original, photos).accuracy,
        "val_photos": len(photos),
        "rival": asdict(rival),
        "rivals": [asdict(other) for other in rivals],
        "slowdown": slowdown,
        "round_trip_ms": _ROUND_TRIP_MS,
        "links": links,
        "saves_bytes": size < rival.bytes,
        "fastest_at": [link["megabits"] for link in links if link["split"] < min(link["device"], link["server"])],
    }
