"""Photos and folders of photos. Only `from_folder` imports Keras."""

from typing import TYPE_CHECKING

from zoo.files import PathLike

from .images import Size, read_image
from .splitting import split_folder

if TYPE_CHECKING:
    from .datasets import PhotoDataset

__all__ = ["from_folder", "read_image"]


def from_folder(
    path: PathLike, size: Size = 224, *, batch_size: int = 16, validation: float = 0.2, seed: int = 0
) -> tuple["PhotoDataset", "PhotoDataset"]:
    """A folder with one subfolder for each class, as training and validation sets for `model.fit`.

    If the folder already has `train/` and `val/`, that split is used. Otherwise the `validation`
    share of each class is held out. Training batches are shuffled and mirrored at random.
    """
    from .datasets import PhotoDataset

    train, val = split_folder(path, size, validation, seed)
    return PhotoDataset(train, batch_size, seed), PhotoDataset(val, batch_size)
