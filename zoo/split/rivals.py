"""What a device could do without a split: send the photo itself."""

import io
import itertools
import time
from dataclasses import dataclass

import numpy as np
from PIL import Image

from zoo.data.images import resize
from zoo.data.photos import Photos
from zoo.progress import progress
from zoo.runtime import Runner

_FORMATS = {"JPEG": {"optimize": True}, "WebP": {}}
_SCALES, _QUALITIES = (1, 0.75, 0.55, 0.4), (20, 50, 80)


@dataclass(frozen=True)
class Rival:
    format: str
    size: tuple[int, int]
    quality: int
    bytes: float
    accuracy: float
    encoding_ms: float


def measure_rivals(original: Runner, photos: Photos) -> list[Rival]:
    """The original's accuracy on the photos, once they are shrunk, compressed, and stretched to its input again."""
    rivals = []
    for kind, scale, quality in progress(
        list(itertools.product(_FORMATS, _SCALES, _QUALITIES)), "trying JPEG and WebP"
    ):
        size, rows = (round(scale * photos.size[0]), round(scale * photos.size[1])), []
        for index, label in enumerate(photos.labels):
            image, file = Image.fromarray(resize(photos.pixels(np.array([index]))[0], size)), io.BytesIO()
            start = time.perf_counter()
            image.save(file, kind, quality=quality, **_FORMATS[kind])
            milliseconds, length = 1000 * (time.perf_counter() - start), file.tell()
            answer = original(resize(np.array(Image.open(file)), photos.size)[None])[0]
            rows.append((length, answer.argmax() == label, milliseconds))
        rivals.append(Rival(kind, size, quality, *np.mean(rows, axis=0).tolist()))
    return rivals


def best_rival(rivals: list[Rival], accuracy: float) -> Rival:
    """The smallest that is as accurate, or else the most accurate."""
    return min(rivals, key=lambda rival: (max(0, accuracy - rival.accuracy), rival.bytes))
