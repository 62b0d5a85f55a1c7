"""How long re-identification takes after the embedding: scoring Market-1501, and searching a million vectors.

    python -m recipes.reid_speed MODEL MARKET

The million vectors are random, and take 2 GB in a temporary gallery. A search and a bare matrix
product take turns.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from zoo.reid import Gallery, evaluate, gallery_file
from zoo.reid.people import find_test
from zoo.reid.vectors import embed, fingerprint
from zoo.runtime import open_runner

COUNT, ROUNDS = 1_000_000, 9


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(model: str, market: str) -> None:
    runner, (queries, gallery) = open_runner(model), find_test(market)
    gallery = gallery or queries
    sought, known = (embed(runner, part.paths) for part in (queries, gallery))
    cameras = {"query_cameras": queries.cameras, "gallery_cameras": gallery.cameras}
    scoring = seconds(lambda: print(evaluate(sought, queries.identities, known, gallery.identities, **cameras)))
    print(json.dumps({"scoring_seconds": round(scoring, 2)}))

    vectors = np.random.default_rng(0).standard_normal((COUNT, sought.shape[1]), "float32")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    entries = [gallery_file.Entry(f"{row}.jpg", str(row), "0" * 64) for row in range(COUNT)]
    with tempfile.TemporaryDirectory() as folder:
        gallery_file.write(Path(folder, "gallery"), model, 0.5, fingerprint(runner), vectors, entries)
        opened = Gallery(model, Path(folder, "gallery"))
        for batch in (sought[:1], sought[:64]):
            ways = partial(opened.search_vectors, batch), partial(np.matmul, batch, vectors.T)
            ours, bare = np.array([[seconds(way) for way in ways] for _ in range(ROUNDS)]).T
            figures = {"milliseconds": 1000 * np.median(ours), "times_the_product": np.median(ours / bare)}
            print(json.dumps({"queries": len(batch)} | {name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
