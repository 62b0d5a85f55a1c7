"""What the inputs of each mixer are like on data, and how to make up for those that are cut."""

from dataclasses import dataclass, replace

import keras
import numpy as np

from zoo.data.sources import Images
from zoo.graph import Node
from zoo.progress import progress

from .mixers import Mixer
from .ties import Ties

_BATCH = 8
_POSITIONS_A_BATCH = 1024
_RIDGE = 1e-3


@dataclass(frozen=True)
class Moments:
    """Of a mixer's input channels. After `Flatten`, which repeats the channels, of one repeat."""

    mean: np.ndarray
    covariance: np.ndarray

    def repeats(self, mixer: Mixer) -> np.ndarray:
        """The kernel as (positions, channels, filters), with the repeats as positions."""
        return mixer.kernel.reshape(-1, len(self.mean), mixer.kernel.shape[-1])


def measure(ties: Ties, images: Images) -> dict[Node, Moments]:
    """The moments of every mixer that reads a free unit."""
    readers = [node for node in ties.mixers if ties.free[ties.units[node.inputs[0]]].any()]
    if not readers:
        return {}
    names = list(dict.fromkeys(node.inputs[0].name for node in readers))
    probe, rng = ties.graph.rebuild(outputs=names), np.random.default_rng(0)
    sums: dict[Node, np.ndarray] = {}
    for chosen in progress(np.array_split(np.arange(len(images)), -(-len(images) // _BATCH)), "measuring channels"):
        tensors = dict(zip(names, keras.tree.flatten(probe.predict_on_batch(images.pixels(chosen))), strict=True))
        for node in readers:
            tensor = keras.ops.convert_to_numpy(ties.mixers[node].mixed_input(tensors[node.inputs[0].name]))
            rows = tensor.reshape(-1, _period(ties.units[node.inputs[0]]))
            rows = rows[rng.permutation(len(rows))[:_POSITIONS_A_BATCH]].astype("float64")
            rows = np.hstack([rows, np.ones((len(rows), 1))])
            sums[node] = sums.get(node, 0) + rows.T @ rows
    means = {node: total[-1, :-1] / total[-1, -1] for node, total in sums.items()}
    return {n: Moments(means[n], t[:-1, :-1] / t[-1, -1] - np.outer(means[n], means[n])) for n, t in sums.items()}


def refit(mixer: Mixer, moments: Moments, kept: np.ndarray) -> Mixer:
    """Predict each cut channel from the kept ones of its group by least squares, and fold that into the kernel."""
    taps, width = moments.repeats(mixer).astype("float64"), len(moments.mean)
    kept, groups, constants = kept[:width], mixer.channel_groups[:width], np.zeros(width)
    for group in np.unique(groups[~kept]):
        stay, go = np.flatnonzero(kept & (groups == group)), np.flatnonzero(~kept & (groups == group))
        gram = moments.covariance[np.ix_(stay, stay)]
        ridge = np.diag(_RIDGE * gram.diagonal() + 1e-6 * moments.covariance.diagonal().mean() + 1e-30)
        slopes = np.linalg.solve(gram + ridge, moments.covariance[np.ix_(stay, go)])
        taps[:, stay] += slopes @ taps[:, go]
        constants[go] = moments.mean[go] - moments.mean[stay] @ slopes
    shifted = mixer.with_constant_inputs(np.resize(constants, len(mixer.channel_groups)))
    return replace(shifted, kernel=taps.reshape(mixer.kernel.shape).astype("float32"))


def _period(units: np.ndarray) -> int:
    distinct = len(np.unique(units))
    repeats = len(units) % distinct == 0 and (units.reshape(-1, distinct) == units[:distinct]).all()
    return distinct if repeats else len(units)
