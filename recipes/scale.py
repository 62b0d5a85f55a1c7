"""The time and memory of `zoo train` on a set, and on ten times as many photos.

    python -m recipes.scale PHOTOS

The larger set is ten different crops of each photo. Both are split as in `recipes.transfer`.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from zoo.data.folders import find_photos

from .transfer import link_split, run_command

TIMES = 10


def multiply(source: Path, target: Path) -> None:
    rng = np.random.default_rng(0)
    for path in find_photos(source):
        image, place = Image.open(path).convert("RGB"), target / path.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        for number in range(TIMES):
            box = np.tile(image.size, 2) * rng.uniform([0, 0, 0.9, 0.9], [0.1, 0.1, 1, 1])
            image.crop(tuple(box)).save(place.with_suffix(f".{number}.jpg"), quality=90)


def main(photos: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        link_split(Path(photos), small)
        multiply(small, large)
        # The peak is that of all commands so far, so the small set goes first.
        for part in (small, large):
            print(json.dumps(run_command("train", part, "-o", part.with_suffix(".tflite"))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
