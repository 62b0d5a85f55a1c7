import functools
import itertools

import keras
import numpy as np
import pytest
from conftest import noise, outputs, randomise, small_net
from test_reid import draw, small_backbone

from recipes import distil_long, distil_reid, from_scratch, runs
from recipes.bottlenet import through_jpeg
from recipes.cards import finished_run, read_curve, start_run
from recipes.on_jax.classroom import Classroom
from recipes.on_jax.steps import orthogonalised
from recipes.on_jax.students import Settings, Student
from zoo.data.photos import Photos
from zoo.graph import Graph
from zoo.graph.lowering import Lowering
from zoo.models.blocks import conv_unit, photo_input
from zoo.models.embedding import with_vectors
from zoo.models.loading import with_head
from zoo.training.inheritance import inherit
from zoo.training.statistics import calibrate


def test_a_run_from_scratch_learns_resumes_and_needs_no_gather(tmp_path, monkeypatch):
    monkeypatch.setattr(from_scratch.zoo, "load", lambda *_, **__: small_net())
    monkeypatch.setattr(runs, "SAVE_EVERY", 20)
    labels = np.arange(24) % 3
    images = np.random.default_rng(0).uniform(0, 100, (24, 32, 32, 3)) + 150 * np.eye(3)[labels][:, None, None]
    starts = []

    def batches(start):
        starts.append(start)
        yield from itertools.repeat((images, np.eye(3)[labels]), 30 if start == 6 else 60)
        raise KeyboardInterrupt

    run = runs.Run(tmp_path, 60, 0.01, {0.5: 16, 1.0: 32}, batches, (images, labels))
    start_run(tmp_path, recipe="this")
    with pytest.raises(KeyboardInterrupt):
        from_scratch.train_from_scratch("small", run)
    with pytest.raises(SystemExit, match="not finished"):
        finished_run(tmp_path)
    with pytest.raises(SystemExit, match="another run"):
        start_run(tmp_path, recipe="that")
    from_scratch.train_from_scratch("small", run)

    model, _ = finished_run(tmp_path)
    assert (starts[-1], read_curve(tmp_path)[-1]["step"]) == (20, 60)
    assert not [layer for layer in Lowering(model).model.layers if layer.name.endswith("_gather")]
    assert (keras.ops.argmax(model(images, training=True), axis=1) == labels).numpy().all()
    assert np.isfinite(outputs(model, images)).all()


def three_units(groups):
    photo, x = photo_input((16, 16))
    x = conv_unit(conv_unit(x, "stem", 16, 3, 2), "expand", 16, groups=groups)
    return with_head(keras.Model(photo, conv_unit(x, "depthwise", None, 3, 2)), list("abc"), "three")


def test_a_student_on_jax_learns_resumes_and_leaves_a_model_that_scores_the_same(tmp_path):
    photos, teacher, model = noise(32, 16).astype("uint8"), randomise(three_units(1)), three_units(4)
    calibrate(teacher, photos)
    inherit(model, teacher, photos)
    student, again = (Student(model, Graph(teacher), Settings(0.02)) for _ in range(2))
    room = Classroom(Graph(teacher), [student], photos, photos[:16], 16)
    before = room.score(student)
    for step, taught in zip(range(200), room.lessons(0, 0), strict=False):
        student.learn(taught, step / 200)
    assert room.score(student)["error"] < before["error"] / 3

    student.save(tmp_path / "checkpoint.npz", 0.9)
    distil_long.teach(room, {tmp_path: (again, 1)}, 0.1, 0)
    (point,) = read_curve(tmp_path)
    assert point["crops"] > 200 * distil_long.BATCH
    wanted, got = outputs(teacher, photos[:16]), outputs(again.finished(), photos[:16])
    assert point["divergence"] == pytest.approx(np.sum(wanted * np.log(wanted / got)) / 16, abs=1e-4)
    assert not model.get_layer("expand").kernel.numpy()[:, :, ~model.get_layer("expand").get_mask()].any()


def test_an_embedder_learns_the_mean_similarities_of_a_pair(tmp_path):
    paths = [draw(tmp_path / f"{person}.jpg", person, 0) for person in range(40)]
    photos, rng = Photos.read(paths, [0] * 40, ["a"], (32, 32)), np.random.default_rng(0)
    sample, *batches = (distil_reid.strangers(photos, rng) for _ in range(9))
    model, other = pair = [randomise(with_vectors(small_backbone(), name, 16)) for name in "ab"]
    for member in pair:
        calibrate(member, sample)

    def similarities(vectors):
        return vectors @ vectors.T

    wanted = (similarities(outputs(model, sample)) + similarities(outputs(other, sample))) / 2

    def error(vectors):
        return np.square(similarities(vectors) - wanted).mean()

    teacher, before = distil_reid.Pair(pair, batches), error(outputs(model, sample))
    assert error(teacher(sample)) < before / 4
    lessons, aside = [(images, teacher(images)) for images in batches], (sample, np.arange(len(sample)) // 2)
    lesson = functools.partial(distil_reid.VectorLesson, sample=sample)
    runs.train_steps(model, runs.Run(tmp_path, 240, 0.04, {1: 32}, lambda _: lessons * 30, aside, lesson), 0, 240)
    assert error(outputs(model, sample)) < before / 2


def test_muon_evens_out_each_kernel_and_keeps_its_groups():
    rng = np.random.default_rng(0)
    mask = np.arange(8)[:, None] % 2 == np.arange(24) % 2
    grouped, tall = orthogonalised([rng.normal(size=(1, 1, 8, 24)) * mask, 100 * rng.normal(size=(3, 3, 3, 4))])
    assert not np.asarray(grouped)[0, 0][~mask].any()
    for kernel in (grouped, tall):
        np.testing.assert_allclose(np.linalg.svd(kernel.reshape(-1, kernel.shape[-1]), compute_uv=False), 1, atol=0.35)


@pytest.mark.parametrize("shape", [(16, 16, 5), (4, 4, 7)])
def test_the_baseline_gets_its_tiles_back_in_place(shape):
    code = np.random.default_rng(0).normal(size=shape)
    assert np.std(through_jpeg(code, 8) - code) < 0.3 < np.std(through_jpeg(code, 4) - code)
