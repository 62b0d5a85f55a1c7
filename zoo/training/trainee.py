"""The form of a student that trains fast, and the way back from it.

Normalisation is folded away and FLGC layers become real grouped convolutions. On a CPU the two
together make a training step several times cheaper.
"""

from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

from zoo.graph import Graph, Node, Tensor
from zoo.graph.folding import by_filter, fold, foldable
from zoo.graph.grouped import GroupConv
from zoo.graph.lowering import Lowering
from zoo.graph.relayout import PAD

from .soap import Geometry
from .statistics import channel_moments

# A step for a bias, against activations that are of order one.
_BIAS_UNIT = 0.5


class _FadingConv(GroupConv):
    """Adds what the weights outside the groups would give, times a share that falls to zero."""

    outside: np.ndarray | None = None
    share: Callable[[], keras.Variable]

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        result = super().convolution_op(inputs, kernel)
        if self.outside is None:
            return result
        outside = ops.convert_to_tensor(self.outside) * self.share()
        return result + ops.conv(inputs, outside, self.strides, self.padding, dilation_rate=self.dilation_rate)


class Trainee:
    """A folded, lowered copy of `student` in which the tensors keep their names, and no layer is frozen."""

    def __init__(self, student: keras.Model) -> None:
        self._student = student
        self._folded = fold(student)
        self._lowering = Lowering(self._folded, _FadingConv)
        self.graph = Graph(self._lowering.model)
        for name in self._lowering.sources:
            self.graph.nodes[name].op.trainable = True
        self.layouts = self._lowering.layouts

    def fade_with(self, share: keras.Variable | None) -> bool:
        """Let the weights outside the groups count by `share`, or not at all. Returns whether there are any."""
        found = False
        for name, (original, reads, writes) in self._lowering.grouped.items():
            layer, flgc = self.graph.nodes[name].op, self._folded.get_layer(original)
            outside = np.pad(flgc.kernel.numpy() * ~flgc.get_mask(), [(0, 0), (0, 0), (0, 1), (0, 1)])
            found |= bool(outside.any())
            layer.outside = outside[:, :, reads][..., writes] if share is not None and outside.any() else None
            layer.share = lambda: share
        return found

    def geometry(self) -> dict[int, Geometry]:
        """Steps in proportion to each filter's size, as normalisation would have made them."""
        result = {}
        for name, sources in self._lowering.sources.items():
            layer = self.graph.nodes[name].op
            for weight, source in zip(layer.weights, sources, strict=True):
                unit, groups = np.array(_BIAS_UNIT), 0
                if weight.ndim > 1:
                    depthwise = isinstance(layer, layers.DepthwiseConv2D)
                    axes = (0, 1) if depthwise else tuple(range(weight.ndim - 1))
                    size = np.sqrt(np.mean(weight.numpy() ** 2, axis=axes))
                    typical = np.median(size[size > 0]) if size.any() else 0.01
                    unit = np.clip(size, typical / 2, typical * 2)
                    groups = 0 if depthwise else layer.group_count if isinstance(layer, GroupConv) else 1
                if (source == PAD).any():
                    unit = unit * (source != PAD)
                result[id(weight)] = Geometry(unit.astype("float32"), groups)
        return result

    def write_back(self, trained: set[str], photos: np.ndarray) -> None:
        """Make the student compute what the trainee does, by updating the `trained` layers.

        Its normalisation layers get the true statistics on `photos`, so it can train in any mode.
        """
        folded, student = Graph(self._folded), Graph(self._student)
        pairs = foldable(student)
        names = []
        for name in trained & self._lowering.sources.keys():
            original = self._lowering.grouped[name][0] if name in self._lowering.grouped else name
            names.append(original)
            parts = zip(self.graph.nodes[name].op.weights, self._lowering.sources[name], strict=True)
            for target, (weight, source) in zip(folded.nodes[original].op.weights, parts, strict=False):
                value = np.zeros(target.shape, "float32")
                value.flat[source[source != PAD]] = weight.numpy()[source != PAD]
                target.assign(value)
        if unfolded := [name for name in names if student.nodes[name] in pairs]:
            for name, (mean, variance) in channel_moments(self._folded, unfolded, photos).items():
                _unfold(folded.nodes[name], student.nodes[name], pairs[student.nodes[name]], mean, variance)


def _unfold(folded: Node, conv: Node, norm: Node, mean: np.ndarray, variance: np.ndarray) -> None:
    """Set `conv` and `norm` to compute what `folded` does, whose output has this mean and variance."""
    layer = norm.op
    kernel, bias = folded.op.get_weights()[:2]
    # Filters of unit length keep float16 exact enough, and suit the usual learning rates.
    depthwise = isinstance(conv.op, layers.DepthwiseConv2D)
    length = np.sqrt(np.sum(kernel**2, axis=(0, 1) if depthwise else (0, 1, 2))).ravel()
    length = np.where(length > 1e-12, length, 1)
    conv.op.kernel.assign(kernel / by_filter(conv.op, length))
    if conv.op.use_bias:
        conv.op.bias.assign(np.zeros_like(bias))
    if layer.scale:
        layer.moving_variance.assign(variance / length**2)
        layer.gamma.assign(length * np.sqrt(variance / length**2 + layer.epsilon))
    else:
        layer.moving_variance.assign(1 / length**2 - layer.epsilon)
    if layer.center:
        layer.beta.assign(mean)
    layer.moving_mean.assign(((mean if layer.center else 0) - bias) / length)
