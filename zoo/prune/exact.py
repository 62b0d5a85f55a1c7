"""`zoo.prune.zeros`: cutting out what structured sparsity has made zero, with no change in the outputs."""

import keras
import numpy as np
from keras import layers

from zoo.errors import ZooError
from zoo.graph import Graph, Node, Tensor, copy, remake
from zoo.graph.channels import NORMALISATIONS, ends_across_channels
from zoo_layers import FLGC

from .cutting import cut
from .mixers import Mixer
from .ties import Ties, spread


def zeros(model: keras.Model) -> keras.Model:
    """A copy of `model` without its dead residual branches, channels and kernel borders."""
    if any(None in tensor.shape[1:] for tensor in model.inputs):
        raise ZooError(f"expected a model with a fixed input size, received {model.input_shape}")
    model = _without_dead_branches(model)
    while True:  # cutting a filter can leave the channels that it read unused
        smaller = _without_dead_channels(model)
        if smaller is None:
            return Graph(model).rebuild(_trim_kernel)
        model = smaller


def _constants(ties: Ties) -> dict[Node, np.ndarray]:
    """For each channel of each node, the value that it has for any input and at every position, or NaN."""
    graph, rng = ties.graph, np.random.default_rng(0)
    made = [node for node in graph.nodes.values() if node.op]
    probe = graph.rebuild(outputs=[node.name for node in made])
    images = [rng.normal(size=(1, *node.shape[1:])).astype("float32") for node in graph.inputs]
    results = keras.tree.flatten(probe(images if len(images) > 1 else images[0], training=False))
    values = {node: np.full(len(units), np.nan) for node, units in ties.units.items()}
    for node, result in zip(made, results, strict=True):
        # The weights say which channels ignore the input, and the probe says what they hold.
        ignoring = _ignores_input(node, ties, values)
        if ignoring.any():
            rows = keras.ops.convert_to_numpy(result).reshape(-1, len(ignoring))
            values[node] = np.where(ignoring & (rows == rows[0]).all(axis=0), rows[0], np.nan)
    return values


def _ignores_input(node: Node, ties: Ties, values: dict[Node, np.ndarray]) -> np.ndarray:
    if node in ties.mixers:
        varying = np.isnan(values[node.inputs[0]])
        return np.logical_not(ties.mixers[node].taps[:, varying].any(axis=(0, 1)) | ends_across_channels(node))
    sources, kind = np.array(spread(node, values)), type(node.op)
    if not len(sources):
        return np.zeros(len(ties.units[node]), bool)
    ignoring = ~np.isnan(sources).any(axis=0)
    if len(sources) < len(node.inputs) and kind is not layers.Concatenate:
        ignoring[:] = False
    if kind.__name__ == "Multiply":
        ignoring |= (sources == 0).any(axis=0)
    elif kind in NORMALISATIONS and node.op.scale:
        ignoring |= node.op.gamma.numpy() == 0
    elif kind is layers.DepthwiseConv2D:
        ignoring |= ~node.op.kernel.numpy().any(axis=(0, 1)).ravel()
    return ignoring


def _without_dead_branches(model: keras.Model) -> keras.Model:
    ties = Ties(Graph(model))
    values = _constants(ties)

    def visit(node: Node, inputs: list[Tensor]) -> Tensor:
        if type(node.op).__name__ == "Add" and len(inputs) == 2:
            for dead, live in ((0, 1), (1, 0)):
                if (values[node.inputs[dead]] == 0).all() and node.inputs[live].shape == node.shape:
                    return layers.Identity(name=node.name)(inputs[live])
        return copy(node, inputs)

    return ties.graph.rebuild(visit)


def _without_dead_channels(model: keras.Model) -> keras.Model | None:
    ties = Ties(Graph(model))
    values, keep = _constants(ties), ~ties.free
    for node, mixer in ties.mixers.items():
        constant = values[node.inputs[0]]
        # A constant can move into the bias, unless the layer also sees zeros of padding beside it.
        spare = (constant == 0) | ~mixer.taps.any(axis=(0, 2)) | (~np.isnan(constant) & _sees_no_padding(mixer))
        keep[ties.units[node.inputs[0]][~spare]] = True
    for units in ties.units.values():
        keep[units[0]] |= not keep[units].any()
    if keep.all():
        return None
    mixers = {}
    for node, mixer in ties.mixers.items():
        source = node.inputs[0]
        mixers[node] = mixer.with_constant_inputs(np.nan_to_num(values[source]) * ~keep[ties.units[source]])
    return cut(ties, keep, mixers)


def _sees_no_padding(mixer: Mixer) -> bool:
    op = mixer.node.op
    return type(op) is not layers.SeparableConv2D and (len(mixer.taps) == 1 or op.padding == "valid")


def _trim_kernel(node: Node, inputs: list[Tensor]) -> Tensor:
    """Drop the outer rows or columns of a kernel where they are zero on both sides."""
    op = node.op
    plain = type(op) in (layers.Conv2D, layers.DepthwiseConv2D, FLGC) and op.data_format == "channels_last"
    if not plain or op.dilation_rate != (1, 1) or (op.padding == "same" and op.strides != (1, 1)):
        return node.call(inputs)
    kernel, *rest = op.get_weights()
    used = [kernel.any(axis=(other, 2, 3)) for other in (1, 0)]
    rows, columns = (int(np.argmax(line | line[::-1])) for line in used)
    if not (rows or columns):
        return node.call(inputs)
    kernel = kernel[rows : kernel.shape[0] - rows, columns : kernel.shape[1] - columns]
    if op.padding == "valid":
        inputs = [layers.Cropping2D((rows, columns), name=f"{node.name}_crop")(inputs[0])]
    return remake(node, inputs, [kernel, *rest], kernel_size=kernel.shape[:2])
