"""The photos of the ImageNet recipes: unlabelled ones to distil on, and a list to report on."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import zoo_weights
from zoo.data.photos import Photos

BATCH, FULL_SIZE = 32, 224
LICENCE = (
    "Derived from the teacher's weights, which timm publishes under Apache-2.0, and trained on ImageNet photos, "
    "whose terms of access allow non-commercial research and education only."
)


def add_photo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model")
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--teacher", default="mobilenetv2")
    parser.add_argument("--set-aside", type=int, default=512, help="photos kept out of training, to draw the curve")


def shuffled_photos(folders: list[Path], fewest: int) -> list[Path]:
    paths = sorted(p for folder in folders for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if len(paths) < fewest:
        raise SystemExit(f"expected at least {fewest} JPEG photos")
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]


def split_photos(folders: list[Path], set_aside: int, size: int) -> tuple[list[Path], np.ndarray]:
    """The paths to train on, and the pixels of the photos that are set aside."""
    paths = shuffled_photos(folders, set_aside + 2 * BATCH)
    held = np.array([Image.open(path).convert("RGB").resize((size, size)) for path in paths[:set_aside]])
    return paths[set_aside:], held


def crops(paths: list[Path], size: int, rng: np.random.Generator, count: int = BATCH) -> Iterator[np.ndarray]:
    """Endless batches of random crops. Small crops cover less, so things keep nearly their usual size."""
    least, most = (0.5, 0.95) if size < FULL_SIZE else (0.7, 1.0)
    while True:
        order = rng.permutation(len(paths))
        for start in range(0, len(order) - count + 1, count):
            batch = []
            for index in order[start : start + count]:
                image = Image.open(paths[index]).convert("RGB")
                side = min(image.size) * rng.uniform(least, most)
                extent = np.minimum(side * np.exp(np.array([1, -1]) * rng.uniform(-0.12, 0.12)), image.size)
                corner = rng.uniform(0, image.size - extent)
                box = (*corner, *np.minimum(corner + extent, image.size))
                crop = np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, box))
                batch.append(crop[:, ::-1] if rng.random() < 0.5 else crop)
            yield np.stack(batch)


def read_validation(listing: Path, size: int) -> Photos:
    rows = [line.rsplit(",", 1) for line in listing.read_text("utf-8").splitlines() if line.strip()]
    paths, labels = [listing.parent / path for path, _ in rows], [int(label) for _, label in rows]
    return Photos.read(paths, labels, zoo_weights.labels("imagenet"), size)
