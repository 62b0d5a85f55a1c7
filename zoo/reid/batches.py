"""Identity-balanced batches for `model.fit`."""

import keras
import numpy as np

from zoo.data.images import Size
from zoo.data.photos import Photos
from zoo.errors import ZooError
from zoo.files import PathLike

from .people import SIZE, People, split_people

_PEOPLE, _PHOTOS_EACH = 16, 4
# The most that a photo moves, as a share of its width; and the range of an erased patch's area and shape.
_SHIFT, _ERASED_AREA, _ERASED_ASPECT = 0.08, (0.02, 0.4), 3.3


class IdentityBatches(keras.utils.PyDataset):
    """Batches of 16 people with 4 photos each: mirrored, moved and partly erased at random.

    The targets are the identities, one-hot and as numbers, for the two outputs of `trainer`. An epoch
    draws as many photos as there are, and `epoch` and the seed decide which.
    """

    def __init__(self, people: People, size: Size, seed: int = 0) -> None:
        super().__init__()
        names, labels = np.unique(people.identities, return_inverse=True)
        if len(names) < 2:
            raise ZooError(f"expected at least two people to train on, found only {names[0]}")
        self.identities: list[str] = names.tolist()
        self.photos = Photos.read(list(people.paths), list(labels), self.identities, size)
        self.epoch, self._seed = 0, seed
        counts = np.bincount(labels)
        self._members = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
        self._chances, self._people = counts / counts.sum(), min(_PEOPLE, len(names))

    def __len__(self) -> int:
        return -(-len(self.photos) // (self._people * _PHOTOS_EACH))

    def __getitem__(self, index: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        if not 0 <= index < len(self):
            raise IndexError(index)
        rng = np.random.default_rng([self._seed, self.epoch, index])
        people = rng.choice(len(self._members), self._people, replace=False, p=self._chances)
        rows = np.concatenate([np.resize(rng.permutation(self._members[p]), _PHOTOS_EACH) for p in people])
        labels = self.photos.labels[rows]
        images = np.array([_augmented(image, rng) for image in self.photos.pixels(rows)], "float32")
        return images, (keras.utils.to_categorical(labels, len(self.identities)).astype("float32"), labels)

    def on_epoch_end(self) -> None:
        self.epoch += 1


def from_folder(path: PathLike, size: Size = SIZE, *, seed: int = 0) -> IdentityBatches:
    """The training part of a folder of people, which is the same as that of `zoo reid train` with that seed."""
    return IdentityBatches(split_people(path, seed)[0], size, seed)


def _augmented(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sides, margin = np.array(image.shape[:2]), round(_SHIFT * image.shape[1])
    y, x = rng.integers(2 * margin + 1, size=2)
    padded = np.pad(image, [(margin, margin), (margin, margin), (0, 0)])
    image = padded[y : y + sides[0], x : x + sides[1]][:, :: rng.choice([1, -1])]
    if rng.random() < 0.5:
        aspect = _ERASED_ASPECT ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
        height, width = extent = np.minimum(np.sqrt(rng.uniform(*_ERASED_AREA) * sides.prod()) * aspect, sides).astype(
            int
        )
        y, x = rng.integers(sides - extent + 1)
        image[y : y + height, x : x + width] = image.mean(axis=(0, 1))
    return image
