"""Adding a folder of people to a gallery file."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.data.images import read_image
from zoo.data.reading import read_each, warn_skipped
from zoo.errors import ZooError
from zoo.files import PathLike, check_writable, replacing, sha256
from zoo.progress import progress
from zoo.resuming import run_id, workspace
from zoo.runtime import Runner, open_runner, photo_size

from . import gallery_file
from .gallery import Gallery
from .gallery_file import Entry
from .metrics import stranger_threshold
from .people import NOBODY, People, find_people
from .vectors import embed_each, fingerprint

_SAVE_EVERY = 500

Vectors = dict[str, np.ndarray]
"""By the SHA-256 of each photo's file."""


@dataclass(frozen=True)
class Indexed:
    photos: int
    people: int
    embedded: int
    threshold: float | None


def index(model: PathLike, photos: PathLike, path: PathLike, *, drop_missing: bool = False) -> Indexed:
    """Add the folder `photos` to the gallery file at `path`, or start one. Only new pictures are embedded.

    A picture that has moved takes its new path and identity. `drop_missing` forgets those whose files are gone.
    """
    path, people = Path(path), find_people(photos)
    check_writable(path)
    with workspace(path) as work:
        home, gallery = path.parent.resolve(), Gallery(model, path) if path.exists() else None
        runner: Runner = gallery.runner if gallery else open_runner(model)
        mark = gallery.stored.fingerprint if gallery else fingerprint(runner)
        old = [gallery.stored.entry(row) for row in range(len(gallery.stored.vectors))] if gallery else []
        vectors = dict(zip((entry.sha256 for entry in old), gallery.stored.vectors, strict=True)) if gallery else {}

        parts, found = work.kept_for(run_id(None, [mark])), _entries(people, home)
        for part in parts.glob("*.npz"):
            with np.load(part) as saved:
                vectors.update(saved)
        new = {key: Path(os.path.normpath(home / entry.path)) for key, entry in found.items() if key not in vectors}
        embedded = _embed(runner, new, parts, others_are_read=len(new) < len(found))
        vectors |= embedded
        found = {key: entry for key, entry in found.items() if key in vectors}

        places = {entry.path for entry in found.values()}
        kept = [entry for entry in old if entry.sha256 not in found and entry.path not in places]
        entries = [entry for entry in kept if not drop_missing or (home / entry.path).exists()] + list(found.values())
        rows, identities = np.array([vectors[e.sha256] for e in entries]), np.array([e.identity for e in entries])
        threshold = stranger_threshold(rows, identities)
        gallery_file.write(path, Path(model).name, threshold, mark, rows, entries)
    return Indexed(len(entries), len(set(identities) - {NOBODY}), len(embedded), threshold)


def _entries(people: People, home: Path) -> dict[str, Entry]:
    """An entry for each different file, by its SHA-256."""
    found: dict[str, Entry] = {}
    for photo, identity in zip(progress(people.paths, "looking for new photos"), people.identities, strict=True):
        try:
            entry = Entry(os.path.relpath(photo.parent.resolve() / photo.name, home), str(identity), sha256(photo))
        except OSError as error:
            warn_skipped(f"cannot read {photo}: {error.strerror}")
            continue
        twin = found.setdefault(entry.sha256, entry)
        if twin.identity == NOBODY:
            found[entry.sha256] = entry
        # Broken downloads are often the same few bytes, whoever they were to show.
        elif entry.identity not in (twin.identity, NOBODY) and _is_readable(photo):
            raise ZooError(f"{photo} is also in the folder of {twin.identity}: a photo can be of one person only")
    if not found:
        raise ZooError("none of the photos can be read")
    return found


def _is_readable(photo: Path) -> bool:
    try:
        read_image(photo, 1)
    except ZooError as error:
        warn_skipped(error)
        return False
    return True


def _embed(runner: Runner, photos: dict[str, Path], parts: Path, others_are_read: bool) -> Vectors:
    """The vectors of the photos that can be read. They are also saved in `parts`, for a run that is interrupted."""
    keys, done, unsaved = list(photos), {}, {}
    pixels = read_each(list(photos.values()), photo_size(runner), skip=True, need_one=not others_are_read)
    for number, vector in embed_each(runner, pixels):
        done[keys[number]] = unsaved[keys[number]] = vector
        if len(unsaved) == _SAVE_EVERY:
            with replacing(parts / f"{keys[number]}.npz") as draft:
                np.savez(draft, allow_pickle=False, **unsaved)
            unsaved = {}
    return done
