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

from zoo.data.folders import find_classes


def link_split(photos: Path, target: Path) -> None:
    """Link each class's photos into `train/` and `val/`. The first of every five, by name, is held out."""
    for label, paths in find_classes(photos).items():
        for index, path in enumerate(sorted(paths)):
            link = target / ("train" if index % 5 else "val") / label / f"{index}_{path.name}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())


def main(photos: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        link_split(Path(photos), Path(folder))
        command = [sys.executable, "-m", "zoo", "train", folder, "-o", f"{folder}/model.tflite", "--json", *options]
        start = time.monotonic()
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    result["seconds"] = round(time.monotonic() - start)
    result["peak_gigabytes"] = round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9, 2)
    print(json.dumps({key: value for key, value in result.items() if key not in ("classes", "keras", "report")}))


if __name__ == "__main__":
    main(*sys.argv[1:])
