"""BottleNet (Eshratifar et al., 2019), the baseline of the LCFC paper, in the place of `zoo.split`'s compressor.

Two convolutions reduce the channels, at stride 1, and the result travels as one grey JPEG image of tiles.
It gets what LCFC gets here: a start from principal components, the loss, the optimiser and the search.
"""

import io
import math

import numpy as np
import tensorflow as tf
from keras import layers, ops
from PIL import Image

from zoo.graph import Tensor
from zoo.layers import BatchNorm
from zoo.split.compressor import Compressor
from zoo.split.lessons import Lessons

QUALITIES = {4: 40, 8: 80}
"""What it takes in place of a number of bits."""
# The code's mean, in standard deviations above zero, so that its ReLUs start out linear.
_MIDDLE = 3.0
# As for LCFC: the version, the bundle and the range.
_HEADER_BYTES = 19


def _tiles(code: np.ndarray) -> np.ndarray:
    """The channels side by side in 8 bits, in rows of tiles that fill whole JPEG blocks."""
    rows = math.ceil(8 / code.shape[0])
    levels = np.round((code - code.min()) * 255 / (np.ptp(code) or 1)).astype("uint8")
    levels = np.pad(levels, [(0, 0), (0, 0), (0, -code.shape[2] % rows)], constant_values=128)
    return levels.reshape(*code.shape[:2], -1, rows).transpose(3, 0, 2, 1).reshape(rows * code.shape[0], -1)


def _jpeg(code: np.ndarray, bits: int) -> io.BytesIO:
    Image.fromarray(_tiles(code)).save(file := io.BytesIO(), "JPEG", quality=QUALITIES[bits])
    return file


def through_jpeg(code: np.ndarray, bits: int) -> np.ndarray:
    (height, width, channels), tiles = code.shape, np.asarray(Image.open(_jpeg(code, bits)))
    levels = tiles.reshape(len(tiles) // height, height, -1, width).transpose(1, 3, 2, 0).reshape(height, width, -1)
    return code.min() + levels[..., :channels] * np.ptp(code) / 255


class _Jpeg(layers.Layer):
    """Gradients pass as through the identity."""

    def call(self, code: Tensor, kept: Tensor, steps: Tensor) -> Tensor:
        def received(codes: np.ndarray, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
            codes = codes.copy()
            for one, count, step in zip(codes, counts.astype(int), steps.ravel(), strict=True):
                one[..., :count] = through_jpeg(one[..., :count], int(step).bit_length())
            return codes

        lossy = tf.numpy_function(received, [code, ops.sum(kept, (1, 2, 3)), steps], "float32")
        return code + ops.stop_gradient(tf.ensure_shape(lossy, code.shape) - code)

    def compute_output_shape(self, code_shape: tuple[int, ...]) -> tuple[int, ...]:
        return code_shape


class BottleNet(Compressor):
    def _build(self, features: Tensor, kept: Tensor, steps: Tensor, lessons: Lessons) -> tuple[Tensor, Tensor]:
        rows = np.concatenate([lessons.read(batch) for batch in lessons.batches()]).reshape(-1, features.shape[-1])
        variances, components = (part[..., ::-1][..., : self.channels] for part in np.linalg.eigh(np.cov(rows.T)))
        spread, mean = np.sqrt(np.maximum(variances, 1e-4 * variances[0])), rows.mean(axis=0)
        patch = np.pad(np.eye(self.channels)[None, None], [(1, 1), (1, 1), (0, 0), (0, 0)])
        self.weights = []

        def unit(x: Tensor, kernel: np.ndarray, before: Tensor, after: Tensor, kind: type = layers.Conv2D) -> Tensor:
            """A convolution, a normalisation that moves the mean from `before` to `after`, and a ReLU."""
            conv = kind(kernel.shape[3], len(kernel), padding="same", use_bias=False)
            x = (norm := BatchNorm(epsilon=1e-5))(conv(x))
            conv.set_weights([kernel])
            norm.set_weights([np.broadcast_to(value, norm.gamma.shape) for value in (1, after, before, 1)])
            norm.learn_statistics = False
            self.weights += [*conv.weights, *norm.weights]
            return layers.ReLU()(x)

        reduced = unit(features, (components / spread)[None, None], mean @ components / spread, _MIDDLE)
        code = _MIDDLE + (unit(reduced, patch, _MIDDLE, _MIDDLE) - _MIDDLE) * kept
        widened = unit(_Jpeg()(code, kept, steps), patch, _MIDDLE, _MIDDLE, layers.Conv2DTranspose)
        back = (components * spread).T
        return code, unit(widened, back[None, None], _MIDDLE * back.sum(axis=0), mean)

    def message_size(self, code: np.ndarray, bits: int) -> int:
        """Only the scan counts: both ends know the tables and the size."""
        data = _jpeg(code, bits).getvalue()
        return _HEADER_BYTES + len(data[data.index(b"\xff\xda") + 10 : -2])
