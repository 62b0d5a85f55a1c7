"""Photos as something that `model.fit` takes."""

import keras
import numpy as np

from .photos import Photos


class PhotoDataset(keras.utils.PyDataset):
    """Batches of (float32 RGB in 0–255, class numbers). With a seed they are shuffled and mirrored."""

    def __init__(self, photos: Photos, batch_size: int, seed: int | None = None) -> None:
        super().__init__()
        self.photos, self.batch_size = photos, batch_size
        self.class_names = photos.class_names
        self._rng = None if seed is None else np.random.default_rng(seed)
        self._order, self._mirrored = np.arange(len(photos)), np.zeros(len(photos), bool)
        self.on_epoch_end()

    def __len__(self) -> int:
        return -(-len(self.photos) // self.batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        if not 0 <= index < len(self):
            raise IndexError(index)
        chosen = self._order[index * self.batch_size : (index + 1) * self.batch_size]
        pixels, mirrored = self.photos.pixels(chosen), self._mirrored[chosen]
        pixels[mirrored] = pixels[mirrored, :, ::-1]
        return pixels.astype("float32"), self.photos.labels[chosen]

    def on_epoch_end(self) -> None:
        if self._rng is not None:
            self._order = self._rng.permutation(len(self.photos))
            self._mirrored = self._rng.random(len(self.photos)) < 0.5
