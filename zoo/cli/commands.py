"""One function for each command. It returns the result as data for `--json`, and as text."""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from zoo.benchmark import benchmark
from zoo.camera import watch
from zoo.compression.job import compress_from_folder
from zoo.data.folders import expand_folders
from zoo.data.images import read_image
from zoo.data.reading import read_each
from zoo.data.shapes import draw_shapes
from zoo.errors import ZooError
from zoo.evaluation import class_labels, evaluate_folder
from zoo.files import check_export_path, replacing
from zoo.models.registry import PRESETS
from zoo.runtime import KerasRunner, Runner, open_keras, open_runner, photo_size, top_labels
from zoo.split import Bundle
from zoo.training.job import train_from_folder

from .split import predictor
from .text import Result, printable, table


def run_train(args: Namespace) -> Result:
    options = {name: getattr(args, name) for name in ("model", "size", "int8", "epochs", "seed")}
    summary = train_from_folder(args.photos, args.output, **options)
    return summary, _training_text(summary)


def run_compress(args: Namespace) -> Result:
    options = {name: getattr(args, name) for name in ("speedup", "tools", "steps", "seed")}
    summary = compress_from_folder(args.model, args.photos, args.output, **options)
    rows = [
        (
            ("* " if row["chosen"] else "  ") + row["name"],
            str(row["steps"]),
            f"{row['bytes'] / 1e6:.2f}",
            f"{row['milliseconds']:.2f}",
            f"{row['speedup']:.2f}x",
            f"{row['accuracy']:.1%}",
        )
        for row in summary["tried"]
    ]
    verdict = "" if summary["target_met"] else f"{args.speedup:g}x cannot be met; this is the fastest model found\n"
    return summary, (
        f"{table([('  model', 'steps', 'MB', 'ms', 'speed', 'accuracy'), *rows])}\n\n{verdict}"
        f"{summary['output']}: verified, {summary['speedup']:.2f}x as fast, accuracy {summary['accuracy']:.1%} "
        f"against {summary['original_accuracy']:.1%} on {summary['val_photos']} validation photos\n"
        f"Keras model: {summary['keras']}\nreport: {summary['report']}"
    )


def run_predict(args: Namespace) -> Result:
    paths = expand_folders(args.images)
    if args.server and not _is_bundle(args.model):
        raise ZooError(f"--server needs a bundle from `zoo split`, received {args.model}")
    runner = _open_classifier(args.model)
    results, lines = [], []
    with predictor(runner, args) if isinstance(runner, Bundle) else nullcontext(_local(runner, args.top)) as predict:
        for number, pixels in read_each(paths, photo_size(runner), skip=True):
            path, answer = paths[number], predict(pixels)
            results.append({"path": str(path)} | answer)
            lines.append(f"{path}: " + ", ".join(f"{row['label']} {row['score']:.1%}" for row in answer["top"]))
    return results, "\n".join(map(printable, lines))


def _local(runner: Runner, top: int) -> Callable[[np.ndarray], dict[str, Any]]:
    labels = class_labels(runner)
    return lambda pixels: {"top": top_labels(labels, runner(pixels[None])[0], top)}


def _is_bundle(model: str) -> bool:
    return model not in PRESETS and Path(model).is_dir()


def _open_classifier(model: str) -> Runner:
    return Bundle(model) if _is_bundle(model) else open_runner(model)


def run_eval(args: Namespace) -> Result:
    evaluation = evaluate_folder(_open_classifier(args.model), args.photos)
    classes = [asdict(score) for score in evaluation.by_class if score.photos]
    count, accuracy = len(evaluation.photos), evaluation.accuracy
    result = {"photos": count, "accuracy": accuracy, "top5": evaluation.top(5), "classes": classes}
    return result, f"{_class_table(classes)}\n\naccuracy {accuracy:.1%} on {count} photos"


def run_export(args: Namespace) -> Result:
    check_export_path(args.output, args.int8 is not None)
    exported = zoo.export(open_keras(args.model), args.output, int8=args.int8, verbose=False)
    return asdict(exported), str(exported)


def run_bench(args: Namespace) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        paths = [
            model if model.lower().endswith(".tflite") else _export_quietly(open_keras(model), folder, index)
            for index, model in enumerate(args.models)
        ]
        return _timings(args.models, paths, args.rounds, args.threads)


def run_demo(args: Namespace) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        draw_shapes(Path(folder, "photos"), 40)
        summary = train_from_folder(Path(folder, "photos"), args.output / "shapes.tflite")
        # Random weights take as long to run as trained ones, and need no download.
        dense = _export_quietly(zoo.load("mobilenetv2", classes=len(summary["classes"]), weights=None), folder, 0)
        timings, text = _timings(["dense MobileNetV2", summary["output"]], [dense, summary["output"]], 30, 1)
    closing = "With your own photos: zoo train PHOTOS -o model.tflite"
    return summary | {"bench": timings}, f"{_training_text(summary)}\n\n{text}\n\n{closing}"


def run_inspect(args: Namespace) -> Result:
    if args.photo and not args.output:
        raise ZooError("--photo needs -o FOLDER, for its picture")
    model = open_keras(args.model)
    from zoo.inspection import layer_table, pictures

    rows, written = layer_table(model), []
    photo = read_image(args.photo, photo_size(KerasRunner(model))) if args.photo else None
    for name, picture in (pictures(model, photo) if args.output else {}).items():
        written.append(str(args.output / f"{name}.png"))
        with replacing(written[-1]) as draft:
            picture.save(draft)
    madds, params = (sum(row[key] for row in rows) for key in ("madds", "params"))
    total = {"madds": madds, "params": params, "zeros": sum(r["zeros"] * r["params"] for r in rows) / max(1, params)}
    lines = [
        (row["name"], row["kind"], f"{row['madds']:,}", f"{row['params']:,}", f"{row['zeros']:.1%}")
        for row in (*rows, {"name": "total", "kind": "", **total})
    ]
    text = "\n".join([table([("layer", "kind", "MAdds", "parameters", "zeros"), *lines]), *written])
    return {"layers": rows, "total": total, "pictures": written}, text


def run_camera(args: Namespace) -> Result:
    source = int(args.source) if args.source.isdecimal() else Path(args.source)
    result = watch(open_runner(args.model), source, args.output)
    return result, f"{result['frames']} frames, {result['frames_per_second']:.0f} a second"


def _export_quietly(model: Any, folder: str, index: int) -> str:
    return zoo.export(model, Path(folder, f"{index}.tflite"), verbose=False).path


def _timings(names: Sequence[str], paths: Sequence[str], rounds: int, threads: int) -> Result:
    pairs = list(zip(names, benchmark(paths, rounds, threads), strict=True))
    rows = [
        (
            name,
            f"{t.bytes / 1e6:.2f}",
            f"{t.milliseconds:.2f}",
            f"{t.speedup:.2f}x",
            f"{t.speedup_low:.2f}-{t.speedup_high:.2f}",
        )
        for name, t in pairs
    ]
    text = table([("model", "MB", "ms", "speed", "10th-90th percentile"), *rows])
    return [{"model": name} | asdict(timing) for name, timing in pairs], text


def _training_text(summary: dict[str, Any]) -> str:
    accuracy = f"{summary['accuracy']:.1%}"
    if summary["int8"]:
        accuracy = f"float {summary['float_accuracy']:.1%}, int8 {accuracy}"
    latency = f", {summary['milliseconds']:.1f} ms here" if summary["milliseconds"] else ""
    return (
        f"{_class_table(summary['classes'])}\n\n"
        f"accuracy {accuracy} on {summary['val_photos']} validation photos\n"
        f"{summary['output']}: verified, {summary['bytes'] / 1e6:.2f} MB{latency}, "
        f"needs {summary['oldest_runtime']} or later\n"
        f"Keras model: {summary['keras']}\nreport: {summary['report']}"
    )


def _class_table(classes: list[dict[str, Any]]) -> str:
    rows = [
        (c["label"], c["photos"], "not measured" if c["accuracy"] is None else f"{c['accuracy']:.1%}") for c in classes
    ]
    return table([("class", "photos", "accuracy"), *rows])
