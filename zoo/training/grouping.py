"""Choosing FLGC groups from dense weights, in a pattern that lowers to shuffles or to nothing."""

import keras
import numpy as np
from scipy.optimize import linear_sum_assignment

from zoo.graph import Graph, Node
from zoo.graph.channels import Space, find_spaces

_MOST_ROUNDS = 20
_Seats = tuple[dict[Node, np.ndarray], dict[Node, np.ndarray]]


def choose_groups(
    model: keras.Model, variances: dict[str, np.ndarray], seed: int = 0, tries: int = 4, shuffles: bool = True
) -> float:
    """Set the groups of FLGC layers to keep as much of their kernels' effect as they can.

    A weight's effect is its square times the variance of its input channel, which `variances`
    gives for each layer to set, by name. Returns the mean share of a filter's effect that stays inside its group.

    Channels that one grouped layer writes and one reads are dealt evenly over all pairs of their
    groups, which lowers to a shuffle. Channels that more layers share, as along a chain of residual
    blocks, have one grouping for all of them, which needs no reordering. Without `shuffles`, all are so.
    """
    graph = Graph(model)
    effects = {node: _effect(node, variances[node.name]) for node in graph.nodes.values() if node.name in variances}
    spaces = dict.fromkeys(find_spaces(graph).values())
    seats = [_seats(space, effects, shuffles) for space in spaces if effects.keys() & {*space.writers, *space.readers}]
    rng = np.random.default_rng(seed)
    best = max((_Search(effects, seats, rng) for _ in range(tries)), key=_Search.converge)
    for node in effects:
        node.op.set_groups(best.reads[node], best.writes[node])
    return best.kept()


def _effect(node: Node, variance: np.ndarray) -> np.ndarray:
    effect = np.square(node.op.kernel.numpy(), dtype="float64").sum(axis=(0, 1)) * variance[:, None]
    return effect / (effect.sum(axis=0) + 1e-30) / node.op.filters


class _Search:
    """From a random start, reassigns one space at a time by the Hungarian method."""

    def __init__(self, effects: dict[Node, np.ndarray], seats: list[_Seats], rng: np.random.Generator) -> None:
        self.effects = effects
        self.reads: dict[Node, np.ndarray] = {}
        self.writes: dict[Node, np.ndarray] = {}
        self.seats = seats
        for written, read in self.seats:
            self._seat(written, read, rng.permutation(len(next(iter((written | read).values())))))

    def converge(self) -> float:
        for _ in range(_MOST_ROUNDS):
            before = self.kept()
            for written, read in self.seats:
                gains = [self._gain(n, self.effects[n].T, self.reads[n])[:, seats] for n, seats in written.items()]
                gains += [self._gain(n, self.effects[n], self.writes[n])[:, seats] for n, seats in read.items()]
                self._seat(written, read, linear_sum_assignment(sum(gains), maximize=True)[1])
            if self.kept() - before < 1e-4:
                break
        return self.kept()

    def kept(self) -> float:
        shares = [e[self.reads[node][:, None] == self.writes[node]].sum() for node, e in self.effects.items()]
        return float(np.mean(shares))

    def _seat(self, written: dict[Node, np.ndarray], read: dict[Node, np.ndarray], order: np.ndarray) -> None:
        self.writes |= {node: seats[order] for node, seats in written.items()}
        self.reads |= {node: seats[order] for node, seats in read.items()}

    @staticmethod
    def _gain(node: Node, effect: np.ndarray, other_side: np.ndarray) -> np.ndarray:
        return effect @ np.eye(node.op.group_count)[other_side]


def _seats(space: Space, grouped: dict[Node, np.ndarray], shuffles: bool) -> _Seats:
    """For each grouped writer and reader of a space, the group that each of its seats belongs to."""
    seat = np.arange(space.width)
    written = {node: seat % node.op.group_count for node in space.writers if node in grouped}
    read = {node: seat % node.op.group_count for node in space.readers if node in grouped}
    if shuffles and len(written) == len(read) == 1:
        (writer_seats,), ((reader, reader_seats),) = written.values(), read.items()
        read[reader] = np.empty_like(reader_seats)
        read[reader][np.argsort(writer_seats, kind="stable")] = reader_seats
    return written, read
