"""The compression table: dense `mobilenetv2` through `zoo train` and `zoo compress`, split as `recipes.transfer` does.

    python -m recipes.compress PHOTOS FOLDER [options for zoo compress]

FOLDER keeps the models and reports. A dense model that is already there is not trained again.
"""

import json
import sys
import tempfile
from pathlib import Path

from .transfer import link_split, run_command, trained_dense


def main(photos: str, work: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        link_split(Path(photos), Path(folder))
        dense = trained_dense(folder, work)
        print(json.dumps(run_command("compress", dense, folder, "-o", Path(work, "small.tflite"), *options), indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
