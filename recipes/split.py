"""The split inference table: dense `mobilenetv2` through `zoo train` and `zoo split`, and the server under load.

    python -m recipes.split PHOTOS FOLDER [--fold 0..4] [options for zoo split]

The photos are held out as in `recipes.transfer`. What FOLDER already has is not made again.
"""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.folders import find_photos
from zoo.data.images import read_image
from zoo.runtime import top_labels
from zoo.split.bundle import SERVER, Bundle

from .transfer import fold_parser, link_split, run_command, trained_dense

CLIENTS, PHOTOS, ROUNDS = 32, 20, 7


def _timed(work: Callable[[int], Any], threads: int) -> tuple[float, list[Any]]:
    """Photos a second, and the results, of doing `work` once for each client."""
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        results = list(pool.map(work, range(CLIENTS)))
    return CLIENTS * PHOTOS / (time.perf_counter() - start), results


def load_test(folder: Path, photos: Path) -> dict[str, Any]:
    """`zoo serve` and its clients against the bare server half on all cores, turn about."""
    bundle = Bundle(folder)
    messages = [bundle.encode(read_image(path, bundle.shape[0])) for path in find_photos(photos)[:PHOTOS]]
    features = np.array([bundle.codec.decode(message) for message in messages])
    expected = [top_labels(bundle.labels or [], bundle.answer(message), 5) for message in messages]

    def ask(_: int) -> list[Any]:
        connection, answers = http.client.HTTPConnection(address), []
        for message in messages:
            connection.request("POST", "/predict", message)
            answers.append(json.load(connection.getresponse())["top"])
        connection.close()
        return answers

    command = [sys.executable, "-m", "zoo", "serve", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            address, rates, equal = next(iter(server.stderr or ())).split("//")[1].strip(), [], True
            for _ in range(ROUNDS):
                served, answers = _timed(ask, CLIENTS)
                bare, _ = _timed(lambda _: bundle.half(SERVER)(features), os.cpu_count() or 1)
                rates.append((served, bare, served / bare))
                equal &= answers == [expected] * CLIENTS
        finally:
            server.terminate()
    return dict(zip(("served", "bare", "ratio"), np.median(rates, axis=0).round(2), strict=True)) | {"equal": equal}


def main() -> None:
    parser = fold_parser(__doc__)
    parser.add_argument("work")
    args, options = parser.parse_known_args()
    bundle = Path(args.work, f"bundle_{args.fold}")
    with tempfile.TemporaryDirectory() as folder:
        link_split(args.photos, Path(folder), args.fold)
        if not bundle.exists():
            dense = trained_dense(folder, args.work, args.fold)
            print(json.dumps(run_command("split", dense, folder, "-o", bundle, *options)))
    print(json.dumps(load_test(bundle, args.photos)))


if __name__ == "__main__":
    main()
