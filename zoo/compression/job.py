"""The whole of `zoo compress`: from a model and its photos to a faster file, its Keras model and a report."""

import math
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from zoo.benchmark import benchmark
from zoo.data.folders import find_classes, find_split
from zoo.data.splitting import hold_out_tuning, split_folder
from zoo.errors import ZooError
from zoo.evaluation import labels_for
from zoo.files import check_writable, replacing
from zoo.reports.compression import compression_report
from zoo.runtime import KerasRunner, open_keras, photo_size


def compress_from_folder(
    model: str, folder: Path, output: Path, *, speedup: float, tools: Sequence[str], steps: int | None, seed: int
) -> dict[str, Any]:
    """Returns the figures of the run. No earlier output is replaced until all three new ones are ready."""
    keras_path, report_path = _check_request(model, output, speedup)
    classes = find_classes(find_split(folder)[0])

    from .candidates import make_candidates, recovered

    original = open_keras(model)
    runner = KerasRunner(original)
    labels = labels_for(runner, list(classes))
    if lost := [label for label in labels if label not in classes]:
        raise ZooError(f"{folder} has no photos of {', '.join(lost[:10])}, which {model} would forget")
    train, val = (part.relabelled(labels) for part in split_folder(folder, photo_size(runner), seed=seed))
    held = hold_out_tuning(train, seed)
    if not held.any():
        raise ZooError(f"{folder} has too few photos: some class needs at least three different ones")

    with (
        tempfile.TemporaryDirectory() as scratch,
        replacing(output) as draft,
        replacing(keras_path) as keras_draft,
        replacing(report_path) as report_draft,
    ):
        photos = train.subset(~held), train.subset(held), val
        made = make_candidates(original, photos, Path(scratch), speedup=speedup, tools=tools, steps=steps, seed=seed)
        timings = dict(zip(made, benchmark([candidate.path for candidate in made]), strict=True))
        usable = recovered(made[1:])
        fast = [candidate for candidate in usable if timings[candidate].speedup >= speedup]
        best = min(fast, key=lambda c: c.divergence) if fast else max(usable, key=lambda c: timings[c].speedup)
        summary = {
            "output": str(output),
            "keras": str(keras_path),
            "report": str(report_path),
            "target": speedup,
            "target_met": bool(fast),
            "input_size": best.plan.size or train.size,
            "accuracy": best.accuracy,
            "original_accuracy": made[0].accuracy,
            "tuning_photos": int(held.sum()),
            "val_photos": len(val),
            **asdict(timings[best]),
            "tried": [
                {"name": str(c.plan), "chosen": c is best, "accuracy": c.accuracy, "divergence": c.divergence}
                | asdict(timings[c])
                for c in made
            ],
        }
        shutil.copyfile(best.path, draft)
        shutil.copyfile(best.path.with_suffix(".keras"), keras_draft)
        page = compression_report(summary | {"file": output.name, "model": Path(model).name})
        report_draft.write_text(page, "utf-8", "replace")
    return summary


def _check_request(model: str, output: Path, speedup: float) -> tuple[Path, Path]:
    """The paths of the Keras model and the report."""
    if not 1 < speedup < math.inf:
        raise ZooError(f"expected a speedup above 1, received {speedup}")
    if output.suffix.lower() != ".tflite":
        raise ZooError(f"expected a file name that ends in .tflite, received {output}")
    keras_path, report_path = output.with_suffix(".keras"), output.with_suffix(".html")
    if keras_path.exists() and Path(model).exists() and keras_path.samefile(model):
        raise ZooError(f"{output} would replace {model} with its compressed form: choose another name")
    for path in (output, keras_path, report_path):
        check_writable(path)
    return keras_path, report_path
