import itertools
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import interleaved_net, noise, outputs, python, small_net
from keras import layers

import zoo
from zoo.layers import FLGC
from zoo.training.distillation import Distiller
from zoo.training.inheritance import inherit
from zoo.training.trainee import Trainee


def pair(groups=4):
    teacher, student = small_net(groups=1), small_net(groups)
    teacher.get_layer("logits").kernel.assign(teacher.get_layer("logits").kernel * 10)
    inherit(student, teacher, noise(32))
    return student, teacher


def error(student, teacher):
    images = noise(32, seed=9)
    return np.abs(outputs(student, images) - outputs(teacher, images)).mean()


@pytest.mark.parametrize("groups", [3, 4])
def test_the_student_comes_closer_on_other_images_and_the_teacher_stays(groups):
    student, teacher = pair(groups)
    before, weights, mask = (
        error(student, teacher),
        teacher.get_weights(),
        student.get_layer("features").get_mask(),
    )
    student.trainable = False
    losses = zoo.distill(student, teacher, noise(256), epochs=12)
    assert losses[-1] < losses[0]
    assert error(student, teacher) < before / 2
    assert all(map(np.array_equal, weights, teacher.get_weights()))
    np.testing.assert_array_equal(student.get_layer("features").get_mask(), mask)


@pytest.mark.parametrize("make", [*(partial(small_net, g, learn_groups=False) for g in (3, 4)), interleaved_net])
def test_writing_back_keeps_the_function_and_gives_true_statistics(make):
    student, images = make(), noise(16)
    trainee = Trainee(student)
    model, geometry = trainee.graph.rebuild(), trainee.geometry()
    for weight in model.weights:
        weight.assign(weight + np.random.normal(0, 0.2, weight.shape) * geometry[id(weight)].unit)
    trainee.write_back(set(trainee.graph.nodes), images)
    np.testing.assert_allclose(outputs(student, images), outputs(model, images), atol=1e-5)
    np.testing.assert_allclose(student(images, training=True), outputs(model, images), atol=1e-3)


def test_eight_groups_do_not_starve_a_deep_network():
    def chain(conv):
        stack = [conv(name=f"conv{index}", activation="relu", kernel_initializer="he_normal") for index in range(8)]
        ends = layers.Conv2D(64, 8, 8, name="stem"), layers.GlobalAveragePooling2D(name="pool")
        return keras.Sequential([keras.Input((32, 32, 3), name="photo"), ends[0], *stack, ends[1]])

    teacher, student = chain(partial(layers.Conv2D, 64, 1)), chain(partial(FLGC, 64, groups=8))
    inherit(student, teacher, noise(32))
    images = noise(32, seed=9)
    assert outputs(student, images).std(axis=0).mean() < outputs(teacher, images).std(axis=0).mean() / 20
    zoo.distill(student, teacher, noise(64), epochs=1, rate=1e-4)
    assert outputs(student, images).std(axis=0).mean() > outputs(teacher, images).std(axis=0).mean() / 2


def test_a_student_that_is_already_close_does_not_start_from_the_weights_outside_its_groups():
    teacher, student = small_net(learn_groups=False), small_net(learn_groups=False)
    student.set_weights(teacher.get_weights())
    kernel = student.get_layer("entry").kernel
    kernel.assign(kernel * 1.01)
    before = error(student, teacher)
    zoo.distill(student, teacher, noise(32), epochs=1, rate=1e-5)
    assert error(student, teacher) < 2 * before


def test_the_groups_follow_the_teachers_weights():
    teacher, student = small_net(groups=1), small_net()
    for name in ("one_expand", "features"):
        kernel = teacher.get_layer(name).kernel
        kernel.assign(kernel * (np.arange(16)[:, None] // 4 == np.random.permutation(kernel.shape[-1]) % 4))
    inherit(student, teacher, noise(32))
    kernel = teacher.get_layer("features").kernel.numpy()[0, 0]
    assert student.get_layer("features").get_mask()[kernel != 0].mean() > 0.7  # random groups hold a quarter


def test_a_resumed_run_goes_on_exactly(tmp_path):
    student, teacher = pair()
    batches = itertools.repeat(noise(8))
    first, second = (Distiller(student, teacher, noise(16), 12) for _ in range(2))
    list(first.train(batches, until=6))
    first.save(tmp_path / "state")
    second.restore(tmp_path / "state")
    np.testing.assert_allclose(list(second.train(batches)), list(first.train(batches)), rtol=1e-4)
    (tmp_path / "state").write_bytes(b"PK")
    with pytest.raises(zoo.ZooError, match="damaged"):
        second.restore(tmp_path / "state")


def test_models_that_do_not_match_are_refused():
    teacher = small_net(groups=1)
    for student, message in [
        (small_net(labels="ab"), "same width"),
        (keras.Sequential([keras.Input((32, 32, 1)), keras.layers.Dense(3)]), "one depth"),
        (teacher, "nothing"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            zoo.distill(student, teacher, noise())


def test_it_runs_on_jax_without_tensorflow():
    code = """import sys
sys.modules["tensorflow"] = None
sys.path.insert(0, sys.argv[1])
import keras, zoo
from test_distillation import error, noise, pair
keras.utils.set_random_seed(0)
student, teacher = pair()
before = error(student, teacher)
zoo.distill(student, teacher, noise(256), epochs=12)
print(error(student, teacher) / before)"""
    assert float(python(code, Path(__file__).parent, KERAS_BACKEND="jax")) < 0.5
