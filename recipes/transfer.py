"""A row of the transfer table: `zoo train` with its defaults, with every fifth photo of each class held out.

python -m recipes.transfer PHOTOS [options for zoo train]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from zoo.data.folders import find_classes


def link_split(photos: Path, target: Path) -> None:
    """Link each class's photos into `train/` and `val/`. The first of every five, by name, is held out."""
    for label, paths in find_classes(photos).items():
        for index, path in enumerate(sorted(paths)):
            link = target / ("train" if index % 5 else "val") / label / f"{index}_{path.name}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())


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


def trained_dense(photos: str, work: str) -> Path:
    """Dense `mobilenetv2` after `zoo train`, unless the folder `work` has it already."""
    dense = Path(work, "dense.keras")
    if not dense.exists():
        print(json.dumps(run_command("train", photos, "--model", "mobilenetv2", "-o", dense.with_suffix(".tflite"))))
    return dense


def main(photos: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        link_split(Path(photos), Path(folder))
        print(json.dumps(run_command("train", folder, "-o", f"{folder}/model.tflite", *options)))


if __name__ == "__main__":
    main(*sys.argv[1:])
