"""A model as a flat list of calls, and the one rewriter that builds a new model from it."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from .transfer_model import TransferModel

Tensor = Any
Shape = tuple[Any, ...]


@dataclass(eq=False)
class Node:
    """One tensor of a model, and the call that makes it. An input has no `op`."""

    name: str
    shape: Shape
    op: Any = None
    arguments: Any = ((), {})
    output_index: int = 0
    users: list["Node"] = field(default_factory=list, repr=False)

    @property
    def inputs(self) -> list["Node"]:
        return [leaf for leaf in keras.tree.flatten(self.arguments) if isinstance(leaf, Node)]

    def call(self, inputs: Sequence[Tensor], op: Any = None) -> Tensor:
        """Repeat the call on new input tensors, with `op` in place of the node's own if given."""
        tensors = iter(inputs)
        args, kwargs = keras.tree.map_structure(
            lambda leaf: next(tensors) if isinstance(leaf, Node) else leaf, self.arguments
        )
        return keras.tree.flatten((self.op if op is None else op)(*args, **kwargs))[self.output_index]


Visit = Callable[[Node, list[Tensor]], Tensor]


class Graph:
    """The calls of a Functional or Sequential model in running order, with nested models opened up."""

    def __init__(self, model: keras.Model) -> None:
        if not _has_graph(model):
            raise ValueError(
                f"{model.name} has no layer graph: build it with the Functional or Sequential API from a keras.Input"
            )
        self.name = model.name
        self._kind = TransferModel if isinstance(model, TransferModel) else keras.Model
        self.nodes: dict[str, Node] = {}
        self.inputs = [self._add(tensor.name, tensor) for tensor in model.inputs]
        self.outputs = self._trace(model, self.inputs)

    def rebuild(
        self,
        visit: Visit = Node.call,
        *,
        inputs: Mapping[str, Shape] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> keras.Model:
        """Build a model in which `visit(node, input_tensors)` makes each node's tensor.

        `inputs` (names and shapes, without the batch) and `outputs` cut a part out of the graph.
        Layers that `visit` does not replace are shared with the original model.
        """
        inputs = inputs or {node.name: node.shape[1:] for node in self.inputs}
        wanted = [self.nodes[name] for name in outputs] if outputs else self.outputs
        tensors = {name: keras.Input(shape, name=name) for name, shape in inputs.items()}
        starts = list(tensors.values())
        for node in self.between(inputs, [node.name for node in wanted]):
            tensors[node.name] = visit(node, [tensors[source.name] for source in node.inputs])
        ends = [tensors[node.name] for node in wanted]
        return self._kind(_one_or_all(starts), _one_or_all(ends), name=self.name)

    def between(self, given: Container[str], wanted: Sequence[str]) -> list[Node]:
        """The nodes that lead from the `given` tensors to the `wanted` ones, in running order."""
        needed = set(wanted)
        for node in reversed(self.nodes.values()):
            if node.name in needed and node.name not in given:
                needed.update(source.name for source in node.inputs)
        return [node for name, node in self.nodes.items() if name in needed and name not in given]

    def only_user(self, node: Node) -> Node | None:
        """The one node that reads `node`, if nothing else does."""
        return node.users[0] if len(node.users) == 1 and node not in self.outputs else None

    def cuts(self) -> list[bool]:
        """For each node, whether its tensor is all that the later nodes need from those up to it."""
        waiting: dict[Node, int] = {}
        result = []
        for node in self.nodes.values():
            for source in node.inputs:
                waiting[source] -= 1
            waiting = {made: count for made, count in waiting.items() if count}
            result.append(not waiting)
            waiting[node] = len(node.users) + (node in self.outputs)
        return result

    def _add(self, name: str, tensor: Tensor, **call: Any) -> Node:
        while name in self.nodes:
            name += "_again"
        node = self.nodes[name] = Node(name, tuple(tensor.shape), **call)
        for source in node.inputs:
            source.users.append(node)
        return node

    def _trace(self, model: keras.Model, inputs: list[Node]) -> list[Node]:
        known = {id(tensor): node for tensor, node in zip(model.inputs, inputs, strict=True)}
        pending = list(reversed(model.outputs))
        while pending:
            tensor = pending[-1]
            if id(tensor) in known:
                pending.pop()
                continue
            # Keras has no public way to ask which call made a tensor. This is the only place that does.
            op, call_index, output_index = tensor._keras_history
            call = op._inbound_nodes[call_index]
            if missing := [source for source in call.input_tensors if id(source) not in known]:
                pending.extend(reversed(missing))
            elif _has_graph(op):
                results = self._trace(op, [known[id(source)] for source in call.input_tensors])
                known.update(zip(map(id, call.outputs), results, strict=True))
            else:
                arguments = keras.tree.map_structure(
                    lambda leaf: known[id(leaf)] if isinstance(leaf, keras.KerasTensor) else leaf,
                    (call.arguments.args, call.arguments.kwargs),
                )
                known[id(tensor)] = self._add(op.name, tensor, op=op, arguments=arguments, output_index=output_index)
        return [known[id(tensor)] for tensor in model.outputs]


def remake(node: Node, inputs: list[Tensor], weights: Sequence[np.ndarray] | None = None, **changes: Any) -> Tensor:
    """Call a copy of the node's layer that has other weights or settings."""
    layer = type(node.op).from_config(node.op.get_config() | {"name": node.name} | changes)
    output = node.call(inputs, layer)
    layer.set_weights(node.op.get_weights() if weights is None else weights)
    if isinstance(layer, keras.layers.Normalization):
        layer.finalize_state()
    return output


def copy(node: Node, inputs: list[Tensor]) -> Tensor:
    """Repeat the node's call on weights of its own, so that training the result leaves the original as it is."""
    return remake(node, inputs) if getattr(node.op, "weights", None) else node.call(inputs)


def _has_graph(op: Any) -> bool:
    return isinstance(op, keras.Model) and bool(getattr(op, "inputs", None))


def _one_or_all(tensors: list[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tensors
