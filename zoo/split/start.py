"""The weights that a compressor starts from: the principal components of the features.

From random weights, training does not find them in thousands of steps.
"""

from collections.abc import Iterable

import numpy as np

from zoo_layers import LCFCDecoder, LCFCEncoder

# The spread of the sigmoid's input, and the spread of its output that follows from that.
_SPREAD_IN, _SPREAD_OUT = 0.7, 0.158
_LEAST_VARIANCE_SHARE = 1e-4


def start_from_components(encoder: LCFCEncoder, decoder: LCFCDecoder, batches: Iterable[np.ndarray]) -> None:
    """Make two built, leaky layers send and restore the strongest components of each stride × stride patch."""
    stride, sent, width, hidden = encoder.stride, encoder.channels, decoder.channels, encoder.first.filters
    count, total, products = 0, np.zeros(1), np.zeros(1)
    for features in batches:
        sides, rows = features.shape[1:3], _patches(features, stride).astype("float64")
        count, total, products = count + len(rows), total + rows.sum(axis=0), products + rows.T @ rows
    mean = total / count
    variances, components = (
        part[..., ::-1][..., :hidden] for part in np.linalg.eigh(products / count - np.outer(mean, mean))
    )
    variances = np.maximum(variances, _LEAST_VARIANCE_SHARE * variances[0]).clip(1e-12)

    def kernel(top: int, left: int) -> np.ndarray:
        margins = [(start, 3 - stride - start) for start in (top, left)]
        return np.pad(components.reshape(stride, stride, width, hidden), [*margins, (0, 0), (0, 0)])

    identity = np.eye(hidden)[None, None]
    # With "same" padding, where a patch lies in the 3×3 window depends on the side.
    encoder.first.set_weights([kernel(*(int(stride == 1 or side % 2) for side in sides))])
    encoder.second.set_weights([identity[..., :sent]])
    decoder.first.set_weights([identity[:, :, :sent]])
    decoder.second.set_weights([kernel(*[int(stride == 1)] * 2) * np.sqrt(variances)])
    for norm, values in (
        (encoder.first_norm, (1, 0, mean @ components, variances)),
        (encoder.second_norm, (_SPREAD_IN, 0, 0, 1)),
        (decoder.first_norm, (1, 0, 0.5 * (np.arange(hidden) < sent), _SPREAD_OUT**2)),
        (decoder.second_norm, (1, mean.reshape(-1, width).mean(axis=0), 0, 1)),
    ):
        norm.set_weights([np.broadcast_to(value, norm.gamma.shape) for value in values])
        norm.learn_statistics = False


def _patches(features: np.ndarray, side: int) -> np.ndarray:
    padded = np.pad(features, [(0, 0), *((0, -length % side) for length in features.shape[1:3]), (0, 0)])
    _, _, width, channels = padded.shape
    return padded.reshape(-1, side, width // side, side, channels).swapaxes(1, 2).reshape(-1, side * side * channels)
