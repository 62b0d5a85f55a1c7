"""Building the model that is left when some units are cut."""

import keras
import numpy as np
from keras import layers

from zoo.graph import Node, Tensor, remake
from zoo.graph.relayout import Relayout

from .mixers import Mixer
from .ties import Ties


def cut(ties: Ties, keep: np.ndarray, mixers: dict[Node, Mixer]) -> keras.Model:
    """A copy of the model with only the units that `keep` marks, and with `mixers` as its kernels."""
    layouts = {node.name: np.flatnonzero(keep[units]) for node, units in ties.units.items()}
    relayout = Relayout(layouts)

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        before, after = layouts[node.inputs[0].name], layouts[node.name]
        if node in mixers:
            return mixers[node].build(inputs, before, after)
        if type(node.op) is layers.DepthwiseConv2D and node.op.data_format == "channels_last":
            kernel, *bias = node.op.get_weights()
            return remake(node, inputs, [kernel[:, :, before], *(values[after] for values in bias)])
        return relayout.visit(node, inputs)

    return ties.graph.rebuild(visit)
