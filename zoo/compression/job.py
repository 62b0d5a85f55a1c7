"""The whole of `zoo compress`: from a model and its photos to a faster file, its Keras model and a report."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from zoo.benchmark import benchmark
from zoo.data.folders import find_classes, find_split
from zoo.errors import ZooError
from zoo.evaluation import photos_for, reworking_id
from zoo.files import Outputs
from zoo.resuming import workspace
from zoo.runtime import KerasRunner, open_keras

from .report import compression_report


def compress_from_folder(
    model: str, folder: Path, output: Path, *, speedup: float, tools: Sequence[str], steps: int | None, seed: int
) -> dict[str, Any]:
    """Returns the figures of the run. No earlier output is replaced until all three new ones are ready."""
    outputs = _check_request(model, output, speedup)
    find_classes(find_split(folder)[0])

    from zoo.exporting import export

    from .candidates import Workshop, recovered

    with workspace(*outputs) as work:
        original = open_keras(model)
        train, tuning, val = photos = photos_for(KerasRunner(original), folder, seed)
        exported = Path(export(original, work.scratch / "original.tflite", verbose=False).path)
        kept = work.kept_for(reworking_id(model, photos, speedup, sorted(tools), steps, seed))
        resumed, workshop = any(kept.iterdir()), Workshop(original, exported, photos, kept, steps, seed)
        made = [workshop.original, *workshop.trials(speedup, tools)]
        timings = dict(zip(made, benchmark([candidate.path for candidate in made]), strict=True))
        usable = recovered(made[1:])
        fast = [candidate for candidate in usable if timings[candidate].speedup >= speedup]
        contenders = fast or [max(usable, key=lambda candidate: timings[candidate].speedup)]
        finished = workshop.finish(contenders)
        # More training changes no shape, and so no timing.
        timings |= {candidate: timings[trial] for candidate, trial in finished.items()}
        best = min([*finished, *contenders], key=lambda candidate: candidate.divergence)
        summary = {
            **outputs.names(),
            "resumed": resumed,
            "target": speedup,
            "target_met": bool(fast),
            "input_size": best.plan.size or train.size,
            "accuracy": best.accuracy,
            "original_accuracy": made[0].accuracy,
            "tuning_photos": len(tuning),
            "val_photos": len(val),
            **asdict(timings[best]),
            "tried": [
                {"name": str(c.plan), "chosen": c is best, "steps": c.steps}
                | {"accuracy": c.accuracy, "divergence": c.divergence, **asdict(timing)}
                for c, timing in timings.items()
            ],
        }
        page = compression_report(summary | {"file": output.name, "model": Path(model).name})
        with outputs.drafts() as drafts:
            shutil.copyfile(best.path, drafts.exported)
            shutil.copyfile(best.path.with_suffix(".keras"), drafts.keras)
            drafts.report.write_text(page, "utf-8", "replace")
    return summary


def _check_request(model: str, output: Path, speedup: float) -> Outputs:
    if not 1 < speedup < math.inf:
        raise ZooError(f"expected a speedup above 1, received {speedup}")
    if output.suffix.lower() != ".tflite":
        raise ZooError(f"expected a file name that ends in .tflite, received {output}")
    outputs = Outputs.beside(output)
    if outputs.keras.exists() and Path(model).exists() and outputs.keras.samefile(model):
        raise ZooError(f"{output} would replace {model} with its compressed form: choose another name")
    return outputs
