"""Reading one photo."""

import re

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from zoo.errors import ZooError
from zoo.files import PathLike

pillow_heif.register_heif_opener()

Size = int | tuple[int, int]
SUFFIXES = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp(e|g|eg)|p[gp]m|png|tiff?|webp)", re.IGNORECASE)


def height_and_width(size: Size) -> tuple[int, int]:
    height, width = np.broadcast_to(size, 2)
    return int(height), int(width)


def read_image(path: PathLike, size: Size | None = None) -> np.ndarray:
    """A photo as upright uint8 RGB, with anything transparent on white.

    With `size`, a side or (height, width), the whole photo is stretched to it, as MediaPipe does.
    """
    try:
        with Image.open(path) as file:
            if size is not None:
                file.draft(None, (2 * max(height_and_width(size)),) * 2)
            image = ImageOps.exif_transpose(file)
    except UnidentifiedImageError as error:
        raise ZooError(f"cannot read {path}: it is empty or not an image") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise ZooError(f"cannot read {path}: {getattr(error, 'strerror', None) or str(error).strip()}") from error
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype("uint8"))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.array(image.convert("RGB"))
    return pixels if size is None else resize(pixels, size)


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.array(Image.fromarray(pixels).resize(height_and_width(size)[::-1], Image.Resampling.BILINEAR))
