"""A script that trains on one device and then on two, and prints how far apart the weights end.

Its argument is "mirrored", "worker" (with TF_CONFIG) or "jax".
"""

import json
import sys
from contextlib import nullcontext

import keras
import numpy as np
from conftest import noise, randomise
from keras import layers

import zoo
from zoo.layers import FLGC, BatchNorm, Probabilities, StructuredSparsity, set_learning

IMAGES, LABELS = noise(48, 8), np.arange(48) % 3


def classifier(groups):
    keras.utils.set_random_seed(0)
    photo = keras.Input((8, 8, 3), name="photo")
    x = layers.Conv2D(16, 3, activation="tanh", name="stem")(layers.Rescaling(0.01, -1, name="scale")(photo))
    conv = FLGC(16, groups=groups, name="mix") if groups > 1 else layers.Conv2D(16, 1, name="mix")
    x = layers.GlobalAveragePooling2D(name="pool")(layers.ReLU(name="relu")(BatchNorm(name="norm")(conv(x))))
    return randomise(keras.Model(photo, Probabilities("abc", name="out")(layers.Dense(3, name="logits")(x))))


def fit():
    """With the groups and the statistics learning, and the proximal step."""
    model = classifier(4)
    groups = model.get_layer("mix").get_mask()
    model.compile(keras.optimizers.SGD(0.3), "sparse_categorical_crossentropy")
    callbacks = [StructuredSparsity(filters=0.15, l1=0.01)]
    model.fit(IMAGES, LABELS, batch_size=16, epochs=3, shuffle=False, callbacks=callbacks, verbose=0)
    assert (model.get_layer("mix").get_mask() != groups).any()
    assert (model.get_layer("stem").kernel.numpy() == 0).any()
    return model.get_weights()


def fine_tune():
    model = classifier(4)
    set_learning(model, groups=False, statistics=False)
    model.compile(keras.optimizers.Adam(1e-3), "sparse_categorical_crossentropy")
    model.fit(IMAGES, LABELS, batch_size=16, epochs=2, shuffle=False, verbose=0)
    return model.get_weights()


def distil(epochs=1):
    teacher, student = classifier(1), classifier(4)
    losses = zoo.distill(student, teacher, IMAGES[:32], epochs=epochs)
    return [np.array(losses), *student.get_weights()]


def distil_longer():
    return distil(4)


def two_devices(kind):
    if kind == "jax":
        return keras.distribution.DataParallel().scope
    import tensorflow as tf

    if kind == "worker":
        return zoo.MultiWorkerStrategy().scope
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope


if __name__ == "__main__":
    scopes, differences = (nullcontext, two_devices(sys.argv[1])), {}
    for job in (fit, fine_tune, distil, distil_longer):
        results = []
        for scope in scopes:
            with scope():
                results.append(job())
        differences[job.__name__] = max(float(np.abs(one - two).max()) for one, two in zip(*results, strict=True))
    print(json.dumps(differences))
