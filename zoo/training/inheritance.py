"""Starting a grouped student from the weights of its dense teacher."""

import keras
import numpy as np

from zoo.graph import Graph
from zoo_layers import FLGC

from .grouping import choose_groups
from .statistics import channel_moments


def inherit(student: keras.Model, teacher: keras.Model, photos: np.ndarray, seed: int = 0) -> float:
    """Copy the teacher's weights by layer name, and choose the groups that keep the most.

    Returns the share of the grouped kernels' effect that is kept. Distil afterwards: that fades out the rest.
    """
    ours, theirs = Graph(student), Graph(teacher)
    for name, node in ours.nodes.items():
        if weights := getattr(node.op, "weights", None):
            for weight, value in zip(weights, theirs.nodes[name].op.get_weights(), strict=False):
                weight.assign(value)
    return choose_groups(student, input_variances(student, teacher, photos), seed)


def input_variances(student: keras.Model, teacher: keras.Model, photos: np.ndarray) -> dict[str, np.ndarray]:
    """For each grouped layer of the student, how much the channels vary that the teacher's dense form of it reads."""
    ours, theirs = Graph(student), Graph(teacher)
    feeds = {name: theirs.nodes[name].inputs[0].name for name, node in ours.nodes.items() if type(node.op) is FLGC}
    moments = channel_moments(teacher, list(dict.fromkeys(feeds.values())), photos)
    return {name: moments[feed][1] for name, feed in feeds.items()}
