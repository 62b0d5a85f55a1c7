"""The whole of `zoo train`: from a folder to a verified file, a Keras model and a report."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import zoo_weights
from zoo.benchmark import benchmark
from zoo.data.folders import find_classes, find_split
from zoo.data.photos import Photos
from zoo.data.splitting import split_folder
from zoo.errors import ZooError
from zoo.evaluation import Evaluation, evaluate
from zoo.files import Outputs, check_export_path, check_writable
from zoo.models.registry import DEFAULT_MODEL, PRESETS
from zoo.resuming import workspace
from zoo.runtime import KerasRunner, open_keras, open_runner, photo_size

from .report import training_report

if TYPE_CHECKING:
    import keras


def train_from_folder(
    folder: Path,
    output: Path,
    *,
    model: str = DEFAULT_MODEL,
    size: int | None = None,
    int8: bool = False,
    epochs: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Returns the figures of the run. No earlier output is replaced until all three new ones are ready."""
    check_export_path(output, int8)
    outputs, checkpoint = Outputs.beside(output), output.with_suffix(".checkpoint")
    check_writable(checkpoint)
    classes = find_classes(find_split(folder)[0])

    from .transfer import train_classifier

    base = open_keras(model, size)
    runner = KerasRunner(base)
    pretrained = any(runner.labels == zoo_weights.labels(p.labels) for p in PRESETS.values() if p.labels)
    if not pretrained and (lost := [label for label in runner.labels or () if label not in classes]):
        raise ZooError(
            f"{folder} has no photos of {', '.join(lost)}, which {model} would forget: "
            f"add them, or start from a zoo model"
        )
    with workspace(*outputs, checkpoint):
        train, val = split_folder(folder, photo_size(runner), seed=seed)
        trained, history = train_classifier(base, train, val, epochs=epochs, seed=seed, checkpoint=checkpoint)

        with outputs.drafts() as drafts:
            trained.save(drafts.keras)
            summary = {
                **outputs.names(),
                "model": model,
                "seed": seed,
                "train_photos": len(train),
                "val_photos": len(val),
                "fine_tuned": history.fine_tuned,
                "resumed_after_epoch": history.resumed_after,
                "int8": int8,
            }
            figures, evaluation = _export(trained, drafts.exported, train if int8 else None, val)
            summary |= figures
            names = {"file": output.name, "model": Path(model).name}
            drafts.report.write_text(
                training_report(summary | names, history, evaluation, train.labels), "utf-8", "replace"
            )
        checkpoint.unlink(missing_ok=True)
    return summary


def _export(model: "keras.Model", path: Path, int8: Photos | None, val: Photos) -> tuple[dict[str, Any], Evaluation]:
    """Write the file, and measure it."""
    from zoo.exporting import export

    exported = export(model, path, int8=int8, verbose=False)
    evaluation = evaluate(open_runner(path), val)
    return {
        "accuracy": evaluation.accuracy,
        "float_accuracy": (evaluate(KerasRunner(model), val) if int8 else evaluation).accuracy,
        "classes": [asdict(score) for score in evaluation.by_class],
        "bytes": exported.bytes,
        "milliseconds": benchmark([path], 10)[0].milliseconds if path.suffix.lower() == ".tflite" else None,
        "oldest_runtime": exported.oldest_runtime,
    }, evaluation
