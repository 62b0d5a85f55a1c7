"""A model cut in two, with the frozen first part computed once for each photo."""

from collections.abc import Iterator

import keras
import numpy as np

from zoo.costs import cost
from zoo.data.photos import Photos
from zoo.data.store import RowStore
from zoo.graph import Graph
from zoo.graph.channels import NORMALISATIONS
from zoo.progress import progress

_BATCH = 16
_TAIL_SHARE = 0.2


def choose_cut(model: keras.Model, share: float = _TAIL_SHARE) -> str:
    """The tensor, between two blocks, after which about `share` of the model's work is left."""
    graph, madds = Graph(model), {row.name: row.madds for row in cost(model).layers}
    total = left = sum(madds.values())
    shares = {}
    for node, is_cut in zip(graph.nodes.values(), graph.cuts(), strict=True):
        left -= madds.get(node.name, 0)
        if is_cut and len(node.shape) == 4 and not any(type(user.op) in NORMALISATIONS for user in node.users):
            shares[node] = left / (total or 1)
    sums = [node for node in shares if type(node.op) is keras.layers.Add]
    return min(sums or shares, key=lambda node: abs(shares[node] - share)).name


class Activations:
    """What `front` makes of some photos, kept on disk. With `mirrored`, of their mirror images too."""

    def __init__(self, front: keras.Model, photos: Photos, mirrored: bool = False) -> None:
        self.labels = photos.labels
        self.views = [RowStore(front.output_shape[1:], "float32") for _ in range(1 + mirrored)]
        for pixels in photos.batches(_BATCH, "computing features"):
            for store, view in zip(self.views, (pixels, pixels[:, :, ::-1]), strict=False):
                store.append(front.predict_on_batch(view.astype("float32")))

    def through(self, tail: keras.Model, view: int = 0) -> np.ndarray:
        """The output of `tail` for every photo."""
        return np.concatenate(list(self._outputs(tail, view)))

    def pooled(self, pooling: keras.Model) -> RowStore:
        """The output of `pooling` for every photo, one view after the other."""
        store = RowStore(pooling.output_shape[1:], "float32")
        for view in range(len(self.views)):
            for features in self._outputs(pooling, view):
                store.append(features)
        return store

    def _outputs(self, tail: keras.Model, view: int) -> Iterator[np.ndarray]:
        rows = range(len(self.labels))
        for start in progress(rows[::_BATCH], "running the last layers"):
            yield tail.predict_on_batch(self.views[view].read(rows[start : start + _BATCH]))

    def draw(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A training batch: a random view of each photo, with a random seventh cropped from both sides."""
        rows = np.concatenate([self.views[rng.integers(len(self.views))].read([index]) for index in chosen])
        _, height, width, _ = rows.shape
        margins = height // 7, width // 7
        corners = rng.integers(np.add(margins, 1), size=(len(rows), 2))
        pairs = zip(rows, corners, strict=True)
        return np.stack([row[y : y + height - margins[0], x : x + width - margins[1]] for row, (y, x) in pairs])
