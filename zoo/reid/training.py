"""`zoo.reid.trainer`: the losses and optimiser of the strong baseline (Luo et al., 2019), for `model.fit`."""

import keras
from keras import layers

from zoo.errors import ZooError
from zoo.graph import Graph
from zoo_layers import BatchHardTriplet

from .batches import IdentityBatches

RATE, SMOOTHING = 3.5e-4, 0.1
_WARM_UP_SHARE = 0.1


def trainer(embedder: keras.Model, train: IdentityBatches, epochs: int, rate: float = RATE) -> keras.Model:
    """A compiled model whose `fit(train, epochs=epochs)` trains the weights of `embedder`.

    The triplet loss reads the vectors before the layer `neck`, and a classifier of the identities those after.
    """
    graph = Graph(embedder)
    if "neck" not in graph.nodes:
        raise ZooError(f"expected a model from zoo.reid.embedder, but {embedder.name} has no layer named neck")
    if epochs < 1 or not rate > 0:
        raise ZooError(f"expected at least 1 epoch and a rate above 0, received {epochs} and {rate}")
    body = graph.rebuild(outputs=["neck", graph.nodes["neck"].inputs[0].name])
    start = keras.initializers.RandomNormal(stddev=0.001)
    logits = layers.Dense(len(train.identities), use_bias=False, kernel_initializer=start, name="identity")
    model = keras.Model(body.input, (logits(body.outputs[0]), body.outputs[1]), name=f"{embedder.name}_trainer")

    steps = epochs * len(train)
    warm_up = round(_WARM_UP_SHARE * steps)
    schedule = keras.optimizers.schedules.CosineDecay(
        rate / 10, steps - warm_up, warmup_target=rate, warmup_steps=warm_up
    )
    model.compile(
        keras.optimizers.Adam(schedule), (keras.losses.CategoricalCrossentropy(True, SMOOTHING), BatchHardTriplet())
    )
    return model
