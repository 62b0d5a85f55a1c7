"""What the recipes for weights share: a run's records, and packing, scoring and describing its weights."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras

import zoo
import zoo_weights
from zoo.data.photos import Photos
from zoo.evaluation import evaluate
from zoo.files import replacing, sha256
from zoo.models import weight_files
from zoo.runtime import Runner, open_runner


def start_run(work: Path, **entries: Any) -> None:
    """Record what the card will say of the run. A folder holds one run only."""
    path = work / "run.json"
    if path.exists() and (recorded := json.loads(path.read_text("utf-8")))["recipe"] != entries["recipe"]:
        raise SystemExit(f"{work} holds another run: {recorded['recipe']}")
    with replacing(path) as draft:
        draft.write_text(json.dumps(entries), "utf-8")


def kept(path: Path, make: Callable[[], keras.Model]) -> keras.Model:
    """A model that is made once, so that a resumed run has the same one."""
    if not path.exists():
        with replacing(path) as draft:
            make().save(draft)
    return keras.saving.load_model(path)


def finish_run(work: Path, model: keras.Model) -> None:
    with replacing(work / "model.keras") as draft:
        model.save(draft)


def finished_run(work: Path) -> tuple[keras.Model, dict[str, Any]]:
    """The model, and what `start_run` recorded."""
    if not (work / "model.keras").exists():
        raise SystemExit(f"the run in {work} has not finished: start it again")
    return keras.saving.load_model(work / "model.keras"), json.loads((work / "run.json").read_text("utf-8"))


def add_point(work: Path, **point: Any) -> None:
    """Add a point to a run's curve, and print it."""
    print(json.dumps(point), flush=True)
    work.mkdir(parents=True, exist_ok=True)
    with (work / "curve.jsonl").open("a") as curve:
        print(json.dumps(point), file=curve)


def read_curve(work: Path) -> list[dict[str, Any]]:
    path = work / "curve.jsonl"
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()] if path.exists() else []


def pack(model: keras.Model, name: str) -> str:
    """Write the packaged weights, and round those of `model` as they are rounded. Returns their checksum."""
    path = zoo_weights.FOLDER / f"{name}.npz"
    weight_files.save_packed(model, path)
    weight_files.load_packed(model, path, checksum := sha256(path))
    return checksum


@contextmanager
def exported(model: keras.Model) -> Iterator[Runner]:
    with tempfile.TemporaryDirectory() as folder:
        yield open_runner(zoo.export(model, Path(folder, "model.tflite")).path)


def score(model: keras.Model, photos: Photos) -> dict[str, float]:
    """Top-1 and top-5 of the model's exported file, in percent."""
    with exported(model) as runner:
        evaluation = evaluate(runner, photos)
    return {f"top{count}": round(100 * evaluation.top(count), 1) for count in (1, 5)}


def write_card(name: str, checksum: str, **entries: Any) -> None:
    text = json.dumps({"format": weight_files.FORMAT, "sha256": checksum, **entries}, indent=2)
    (zoo_weights.FOLDER / f"{name}.json").write_text(text + "\n", "utf-8")
    print(text)
