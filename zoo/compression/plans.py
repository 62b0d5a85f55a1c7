"""One way to make a model faster, and the model that it gives."""

from dataclasses import dataclass
from typing import Any

import keras

from zoo.conversion import to_flgc
from zoo.graph import Graph, copy
from zoo.prune import channels
from zoo.training.matching import landmarks, last_pooling


@dataclass(frozen=True)
class Plan:
    size: tuple[int, int] | None = None
    ratio: float = 0.0
    groups: int = 1

    def __str__(self) -> str:
        parts = []
        if self.size:
            parts.append(" × ".join(map(str, dict.fromkeys(self.size))) + " px")
        if self.ratio:
            parts.append(f"{self.ratio:.0%} pruned")
        if self.groups > 1:
            parts.append(f"{self.groups} groups")
        return ", ".join(parts) or "original"

    def apply(self, model: keras.Model, data: Any = None) -> keras.Model:
        """A changed copy of `model`. `data` improves its weights, and leaves its shapes as they would be."""
        graph = Graph(model)
        model = graph.rebuild(copy, inputs={graph.inputs[0].name: (*self.size, 3)} if self.size else None)
        if self.ratio:
            # These are narrow or cheap, and distillation can only compare them if they stay whole.
            spare = [node.name for node in landmarks(graph) + last_pooling(graph)]
            model = channels(model, self.ratio, data, spare=spare)
        return to_flgc(model, self.groups, data) if self.groups > 1 else model
