"""Reading one photo."""

import os
import re
import threading
from contextlib import nullcontext

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from zoo.errors import ZooError
from zoo.files import PathLike

Size = int | tuple[int, int]
SUFFIXES = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp(e|g|eg)|p[gp]m|png|tiff?|webp)", re.IGNORECASE)
# A pixel-shift camera makes 407 million pixels, which are 2.4 GB as a 16-bit TIFF.
MOST_PIXELS, MOST_BYTES = 500_000_000, 3_000_000_000
# Pillow goes by content and not by name, and some of its other readers start programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
_LARGE_PIXELS, _ONE_LARGE_AT_A_TIME = 30_000_000, threading.Lock()

pillow_heif.register_heif_opener()
# Pillow's own limit holds for the whole process, and refuses a 200-megapixel phone's photos.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)


def height_and_width(size: Size) -> tuple[int, int]:
    height, width = np.broadcast_to(size, 2)
    return int(height), int(width)


def read_image(path: PathLike, size: Size | None = None) -> np.ndarray:
    """A photo as upright uint8 RGB, with anything transparent on white.

    With `size`, a side or (height, width), the whole photo is stretched to it, as MediaPipe does.
    """
    try:
        if os.path.getsize(path) > MOST_BYTES:
            raise ValueError(f"it is over the limit of {MOST_BYTES / 1e9:g} GB")
        with Image.open(path, formats=_FORMATS) as file:
            if file.width * file.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if size is not None:
                file.draft(None, (2 * max(height_and_width(size)),) * 2)
            with _ONE_LARGE_AT_A_TIME if file.width * file.height > _LARGE_PIXELS else nullcontext():
                image = _upright_rgb(file)
                return np.array(image if size is None else _stretched(image, size))
    except UnidentifiedImageError as error:
        raise ZooError(f"cannot read {path}: it is empty or not an image") from error
    except Image.DecompressionBombError as error:
        raise ZooError(f"cannot read {path}: it is over the limit of {MOST_PIXELS / 1e6:g} million pixels") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise ZooError(f"cannot read {path}: {getattr(error, 'strerror', None) or str(error).strip()}") from error


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.array(_stretched(Image.fromarray(pixels), size))


def _stretched(image: Image.Image, size: Size) -> Image.Image:
    return image.resize(height_and_width(size)[::-1], Image.Resampling.BILINEAR)


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":  # deep grey, which `convert` would clip
        samples = np.asarray(image)
        if image.mode == "F" or samples.min() < 0 or samples.max() >= 2**16:
            raise ValueError("its samples have no known range: save it with 8 or 16 bits")
        image = Image.fromarray((samples >> 8).astype("uint8"))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
