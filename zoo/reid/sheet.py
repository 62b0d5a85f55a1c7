"""The contact sheet of a gallery search."""

from collections.abc import Sequence
from pathlib import Path

from zoo.data.images import read_image
from zoo.errors import ZooError
from zoo.reports import inline_image, render

from .gallery import Answer

_THUMBNAIL = (160, 80)


def contact_sheet(gallery: Path, photos: Sequence[Path], answers: Sequence[Answer]) -> str:
    return render("matches.html", {"file": gallery.name}, rows=zip(photos, answers, strict=True), thumbnail=_thumbnail)


def _thumbnail(path: Path) -> str | None:
    """A gallery works without its photos, so one that is gone is no error."""
    try:
        return inline_image(read_image(path, _THUMBNAIL))
    except ZooError:
        return None
