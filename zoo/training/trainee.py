"""The form of a student that trains fast, and the way back from it.

Normalisation is folded away and FLGC layers become real grouped convolutions. On a CPU the two
together make a training step several times cheaper.
"""

from collections.abc import Callable
from dataclasses import astuple

import keras
import numpy as np
from keras import layers, ops

from zoo.graph import Graph, Node, Tensor
from zoo.graph.folding import by_filter, fold, foldable
from zoo.graph.grouped import GroupConv
from zoo.graph.lowering import Lowering
from zoo.graph.relayout import PAD

from .fading import Fit, fit_groups, has_remainder
from .geometry import geometry_of
from .soap import Geometry
from .statistics import channel_moments, outputs_of


class _FadingConv(GroupConv):
    """Adds what its dense form would give beyond that, times a share that falls to zero."""

    remainder: Fit | None = None
    share: Callable[[], keras.Variable]

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        result = super().convolution_op(inputs, kernel)
        if self.remainder is None:
            return result
        rest, bias = (ops.convert_to_tensor(w) * self.share() for w in (self.remainder.kernel, self.remainder.bias))
        return result + ops.conv(inputs, rest, self.strides, self.padding, dilation_rate=self.dilation_rate) + bias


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

    def start_dense(self, photos: np.ndarray, teach: Callable[[], np.ndarray], share: keras.Variable) -> bool:
        """Compute what the student's dense form does at a `share` of 1, and what fitted groups do at 0.

        Nothing changes unless the dense form is nearer to what `teach` returns than the student is:
        in a student that learned its groups, the weights outside them are noise. Returns whether it is.
        """
        if not any(map(has_remainder, Graph(self._folded).nodes.values())):
            return False
        (fits, dense), expected = fit_groups(self._folded, photos), teach()
        if np.linalg.norm(dense - expected) >= np.linalg.norm(outputs_of(self._folded, photos) - expected):
            return False
        for name, (original, reads, writes) in self._lowering.grouped.items():
            if fit := fits.get(original):
                layer, flgc = self.graph.nodes[name].op, self._folded.get_layer(original)
                for weight, value, index in zip(
                    layer.weights, astuple(fit), self._lowering.sources[name], strict=False
                ):
                    weight.assign(np.where(index == PAD, 0, value.ravel()[index]))
                kernel = np.pad(flgc.kernel.numpy() - fit.kernel, [(0, 0), (0, 0), (0, 1), (0, 1)])
                bias = np.pad((flgc.bias.numpy() if flgc.use_bias else 0) - fit.bias, (0, 1))
                layer.remainder, layer.share = Fit(kernel[:, :, reads][..., writes], bias[writes]), lambda: share
        return True

    def end_fade(self) -> None:
        """Stop paying for the dense form."""
        for name in self._lowering.grouped:
            self.graph.nodes[name].op.remainder = None

    def geometry(self) -> dict[int, Geometry]:
        result = geometry_of(self.graph)
        for name, sources in self._lowering.sources.items():
            for weight, source in zip(self.graph.nodes[name].op.weights, sources, strict=True):
                if (source == PAD).any():
                    result[id(weight)].unit = result[id(weight)].unit * (source != PAD)
        return result

    def write_back(self, trained: set[str], photos: np.ndarray) -> None:
        """Make the student compute what the trainee does, by updating the `trained` layers.

        Its normalisation layers get the true statistics on `photos`, so it can train in any mode.
        """
        folded, student = Graph(self._folded), Graph(self._student)
        pairs = foldable(student)
        if unfolded := [name for name in self._lowering.copy_back(trained) if student.nodes[name] in pairs]:
            for name, (mean, variance) in channel_moments(self._folded, unfolded, photos).items():
                _unfold(folded.nodes[name], student.nodes[name], pairs[student.nodes[name]], mean, variance)


def _unfold(folded: Node, conv: Node, norm: Node, mean: np.ndarray, variance: np.ndarray) -> None:
    """Set `conv` and `norm` to compute what `folded` does, whose output has this mean and variance."""
    layer = norm.op
    kernel, bias, *rest = folded.op.get_weights()
    for weight, value in zip(conv.op.weights[1 + conv.op.use_bias :], rest, strict=True):
        weight.assign(value)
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
