"""A small made-up photo set for the demo: coloured shapes on cluttered backgrounds."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 160
# The distance of each corner from the centre, going round.
SHAPES = {"circle": [0.8] * 48, "square": [1] * 4, "star": [1, 0.42] * 5, "triangle": [1] * 3}


def draw_shapes(folder: Path, photos_a_class: int, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    for name, radii in SHAPES.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(photos_a_class):
            _draw(np.array(radii), rng).save(folder / name / f"{number}.jpg")


def _draw(radii: np.ndarray, rng: np.random.Generator) -> Image.Image:
    image = Image.fromarray(rng.integers(0, 130, (6, 6, 3), "uint8")).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False) + rng.uniform(0, 2 * np.pi)
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii[:, None] * rng.uniform(0.25, 0.4)
    points = (corners + rng.uniform(0.4, 0.6, 2)) * _SIDE
    ImageDraw.Draw(image).polygon(points.ravel().tolist(), fill=tuple(rng.integers(140, 256, 3).tolist()))
    return image
