"""`zoo.reid.embedder`: a zoo backbone that returns unit vectors."""

import keras

from zoo.data.images import Size, height_and_width
from zoo.errors import ZooError
from zoo.models.embedding import DIMENSIONS, with_non_local, with_vectors, without_last_stride
from zoo.models.loading import load
from zoo.models.registry import find_preset
from zoo_layers import set_learning

from .people import SIZE


def embedder(
    backbone: str = "mobilenetv2",
    *,
    input_size: Size | None = None,
    dimensions: int = DIMENSIONS,
    halve_last: bool = False,
    non_local: int = 0,
    weights: str | None = "pretrained",
) -> keras.Model:
    """A model from RGB in 0–255 to unit vectors, ready for `trainer`.

    Args:
        backbone, weights: as for `zoo.load`. A `reid_` model keeps its head; any other gets an untrained one.
        input_size: by default that of a `reid_` model, or else 256 × 128.
        halve_last: keep the stride of the last stage, which is faster and less accurate.
        non_local: how many `NonLocal` blocks to add, one at the end of each stage before the last.
    """
    size = None if input_size is None else height_and_width(input_size)
    if find_preset(backbone).labels:
        body = with_non_local(load(backbone, include_top=False, input_size=size or SIZE, weights=weights), non_local)
        model = with_vectors(body if halve_last else without_last_stride(body), f"reid_{backbone}", dimensions)
    elif halve_last or dimensions != DIMENSIONS:
        raise ZooError(f"{backbone} has its own dimensions and last stride: start from a classifier to change them")
    else:
        model = with_non_local(load(backbone, input_size=size, weights=weights), non_local)
    set_learning(model, statistics=True)
    return model
