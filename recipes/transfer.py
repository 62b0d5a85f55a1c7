"""A row of the transfer table: `zoo train` with its defaults, with every fifth photo of each class held out.

python -m recipes.transfer PHOTOS [--fold 0..4] [options for zoo train]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from zoo.data.folders import find_classes


def every_fifth(classes: dict[str, list[Path]], fold: int = 0) -> list[dict[str, list[Path]]]:
    """The photos to train on, and those held out: of each class, number `fold` of every five by name."""
    ordered = {label: list(enumerate(sorted(paths))) for label, paths in classes.items()}
    return [
        {label: [path for index, path in paths if (index % 5 == fold) == held] for label, paths in ordered.items()}
        for held in (False, True)
    ]


def link_split(photos: Path, target: Path, fold: int = 0) -> None:
    """Link each class's photos into `train/` and `val/`."""
    for part, classes in zip(("train", "val"), every_fifth(find_classes(photos), fold), strict=True):
        for label, paths in classes.items():
            (folder := target / part / label).mkdir(parents=True, exist_ok=True)
            for index, path in enumerate(paths):
                (folder / f"{index}_{path.name}").symlink_to(path.resolve())


def run_command(*arguments: str | Path) -> dict[str, Any]:
    """The JSON of a `zoo` command, with its time and the most memory that any command has taken so far."""
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "zoo", *arguments, "--json"], stdout=subprocess.PIPE, check=True)
    return {
        key: value for key, value in json.loads(done.stdout).items() if key not in ("classes", "keras", "report")
    } | {
        "seconds": round(time.monotonic() - start),
        "peak_gigabytes": round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9, 2),
    }


def trained_dense(photos: str, work: str, fold: int = 0) -> Path:
    """Dense `mobilenetv2` after `zoo train`, unless the folder `work` has it already.

    Each fold has its own, since the model of another has trained on this one's held-out photos.
    """
    dense = Path(work, f"dense_{fold}.keras")
    if not dense.exists():
        print(json.dumps(run_command("train", photos, "--model", "mobilenetv2", "-o", dense.with_suffix(".tflite"))))
    return dense


def fold_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--fold", type=int, choices=range(5), default=0)
    return parser


def main() -> None:
    args, options = fold_parser(__doc__).parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        link_split(args.photos, Path(folder), args.fold)
        print(json.dumps(run_command("train", folder, "-o", f"{folder}/model.tflite", *options)))


if __name__ == "__main__":
    main()
