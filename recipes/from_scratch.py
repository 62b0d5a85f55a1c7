"""Training a model from random weights in few steps, which `train_cifar10` and `train_imagenet` share."""

import itertools

import keras
import numpy as np

import zoo
from zoo.files import replacing
from zoo.graph import Graph
from zoo.graph.lowering import Lowering
from zoo.layers import FLGC, set_learning
from zoo.training.fading import fit_groups
from zoo.training.grouping import choose_groups

from .cards import add_point, finish_run
from .lessons import any_size
from .runs import Run, train_steps

SEARCH_SHARE, BRANCH_SCALE = 0.1, 0.3


def train_from_scratch(name: str, run: Run) -> None:
    """Learn the groups over the first steps, settle them, and train on. It resumes, and ends by saving the model."""
    keras.utils.set_random_seed(0)
    model, settled = zoo.load(name, weights=None), run.work / "settled.keras"
    for node in Graph(model).nodes.values():
        if type(node.op) is keras.layers.Add:
            node.inputs[1].op.gamma.assign(node.inputs[1].op.gamma * BRANCH_SCALE)
    searched = round(SEARCH_SHARE * run.steps) if any(isinstance(layer, FLGC) for layer in model.layers) else 0
    if searched and not settled.exists():
        train_steps(model, run, 0, searched)
        sample = np.concatenate([images for images, _ in itertools.islice(run.batches(searched), 4)])
        add_point(run.work, step=searched, kept=round(_settle_groups(model, run.scaled(sample, searched)), 3))
        with replacing(settled) as draft:
            model.save(draft)
    model = keras.saving.load_model(settled) if searched else model
    lowering = Lowering(model)
    # Real groups train faster than masks, unless their channels have to be gathered.
    if any(layer.name.endswith("_gather") for layer in lowering.model.layers):
        train_steps(model, run, searched, run.steps)
    else:
        train_steps(lowering.model, run, searched, run.steps)
        lowering.copy_back(set(lowering.sources))
    finish_run(run.work, model)


def _settle_groups(model: keras.Model, photos: np.ndarray) -> float:
    """Fix the groups at the nearest that need only shuffles. Returns the share of the weights' effect kept."""
    grouped = [layer for layer in model.layers if isinstance(layer, FLGC)]
    for layer in grouped:
        layer.kernel.assign(layer.kernel * layer.get_mask())
    kept = choose_groups(model, {layer.name: np.ones(layer.kernel.shape[2]) for layer in grouped})
    set_learning(model, groups=False)
    for name, fit in fit_groups(any_size(model), photos)[0].items():
        model.get_layer(name).kernel.assign(fit.kernel)
    return kept
