import io
import struct
import zlib

import numpy as np
import pytest
from conftest import picture, python
from PIL import Image

import zoo
from zoo.data.folders import find_photos
from zoo.data.images import MOST_BYTES, read_image, resize

# How a camera that writes each EXIF orientation has stored the upright picture.
STORED = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, 3),
}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tiff", "avif", "heic"])
def test_every_format_gives_the_same_picture(suffix, tmp_path):
    picture(0).save(tmp_path / f"p.{suffix}", quality=95)
    pixels = read_image(tmp_path / f"p.{suffix}")
    assert pixels.dtype == np.uint8
    assert np.abs(pixels - np.asarray(picture(0), int)).mean() < 4


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_a_palette_comes_back_exactly(suffix, tmp_path):
    (photo := picture(0).quantize()).save(tmp_path / f"palette.{suffix}")
    (path,) = find_photos(tmp_path)
    colours = np.reshape(photo.getpalette(), (-1, 3))[np.asarray(photo)].astype("uint8")
    np.testing.assert_array_equal(read_image(path), colours)
    np.testing.assert_array_equal(read_image(path, (24, 16)), resize(colours, (24, 16)))


def test_a_turned_png_comes_back_exactly(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(0).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "turned.png"), picture(0))


@pytest.mark.parametrize("seed", range(3))
def test_every_way_of_saving_a_photo_gives_the_same_picture(seed, tmp_path):
    photo = picture(seed)
    for suffix in ("jpg", "JPG", "jfif", "png", "webp", "bmp", "tiff", "avif", "heic", "ppm"):
        photo.save(tmp_path / f"花 é (1).{suffix}", quality=95)
    for mode, suffix in (("CMYK", "jpg"), ("CMYK", "tif"), ("RGBA", "png")):
        photo.convert(mode).save(tmp_path / f"{mode}.{suffix}", **{"quality": 95} if suffix == "jpg" else {})
    for kind in ("PNG", "WEBP", "HEIF"):
        photo.save(tmp_path / f"{kind}.jpg", kind, quality=95)
    photo.save(tmp_path / "progressive.jpeg", quality=95, progressive=True)
    photo.save(tmp_path / "burst.jpg", "MPO", quality=95, save_all=True, append_images=[picture(9)])
    for tag, stored in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = tag
        for suffix in ("jpg", "png", "webp", "heic"):
            Image.fromarray(stored(np.array(photo))).save(tmp_path / f"{tag}.{suffix}", quality=95, exif=exif.tobytes())
    photo.save(tmp_path / "clean.png")

    paths = find_photos(tmp_path)
    assert len(paths) == len(list(tmp_path.iterdir()))
    for size in (None, (24, 16)):
        clean = read_image(tmp_path / "clean.png", size).astype(int)
        assert [path.name for path in paths if np.abs(read_image(path, size) - clean).mean() > 6] == []


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
@pytest.mark.parametrize(("dtype", "scale"), [("uint8", 1), ("uint16", 257)])
def test_grey_of_8_and_16_bits_fills_three_channels(suffix, dtype, scale, tmp_path):
    grey = np.asarray(picture(0).convert("L"))
    Image.fromarray(grey.astype(dtype) * scale).save(tmp_path / f"grey.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"grey.{suffix}"), np.dstack([grey] * 3), strict=True)


def test_what_is_transparent_is_white(tmp_path):
    Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png").min() == 255


def encoded(image, kind):
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF"])
def test_a_half_copied_file_is_never_a_picture(kind, tmp_path):
    whole = encoded(picture(0), kind)
    for share in (0.1, 0.5, 0.9):
        (tmp_path / "half.jpg").write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(zoo.ZooError, match=r"half.jpg: \w"):
            read_image(tmp_path / "half.jpg", 16)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (encoded(picture(0), "JPEG")[:900], "truncated"),
        (b"<html>Not Found</html>", "not an image"),
        (encoded(picture(0), "EPS"), "not an image"),
        (encoded(Image.new("F", (4, 4), 0.5), "TIFF"), "8 or 16 bits"),
    ],
    ids=["empty", "half", "page", "postscript", "float"],
)
def test_other_files_get_their_cause(content, cause, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(content)
    with pytest.raises(zoo.ZooError, match=cause):
        read_image(tmp_path / "photo.jpg")


def test_a_200_megapixel_photo_is_read_and_more_than_the_limits_is_refused_in_little_memory(tmp_path):
    Image.new("L", (16320, 12240), 99).save(tmp_path / "phone.jpg")
    small = encoded(Image.new("RGB", (1, 1)), "PNG")
    for side in (23_000, 60_000):
        header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
        (tmp_path / f"{side}.png").write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    with (tmp_path / "long.webp").open("wb") as file:
        file.write(encoded(picture(0), "WEBP"))
        file.truncate(MOST_BYTES + 1)
    code = """import pathlib, resource, sys, zoo.data
resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2)
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        print(zoo.data.read_image(path, 224).mean())
    except zoo.ZooError as error:
        print(str(error).partition(": ")[2])"""
    pixels, size = (f"it is over the limit of {limit}" for limit in ("500 million pixels", "3 GB"))
    assert python(code, tmp_path, OPENBLAS_NUM_THREADS="1").splitlines() == [pixels, pixels, size, "99.0"]
