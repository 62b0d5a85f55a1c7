import tracemalloc
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import code_in, small_net
from PIL import Image

import zoo
from zoo.data.shapes import draw_shapes
from zoo.data.splitting import split_folder
from zoo.data.store import RowStore
from zoo.evaluation import evaluate
from zoo.runtime import KerasRunner, open_runner
from zoo.training import fine_tuning
from zoo.training.head import fit_head
from zoo.training.transfer import train_classifier


def test_the_five_lines_of_the_readme(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").symlink_to(shapes)
    (code,) = code_in(Path(__file__).parents[1] / "README.md", "python")
    exec(code, names := {})
    train, val, history = names["train"], names["val"], names["model"].history.history

    runner = open_runner(tmp_path / "model.tflite")
    assert runner.labels == train.class_names
    assert evaluate(runner, val.photos).accuracy == history["val_accuracy"][-1] > 0.8


def test_fine_tuning_in_small_batches_computes_the_same_in_training_and_validation(shapes):
    train, val = zoo.data.from_folder(shapes, size=64, batch_size=4)
    model = zoo.load("mobilenetv2_flgc_g4", classes=train.class_names, input_size=64)
    model.trainable = True
    stem = model.get_layer("stem").kernel.numpy()
    fixed = [weight.numpy() for weight in model.non_trainable_weights]
    model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(train, validation_data=val, epochs=5, verbose=0).history
    assert history["val_accuracy"][-1] > history["accuracy"][-1] - 0.2 > 0.6
    assert not np.array_equal(model.get_layer("stem").kernel.numpy(), stem)
    assert all(np.array_equal(a, b.numpy()) for a, b in zip(fixed, model.non_trainable_weights, strict=True))
    np.testing.assert_allclose(model(val[0][0], training=True), model(val[0][0]), atol=1e-6)


def stored(features):
    store = RowStore(features.shape[1:], "float32")
    store.append(features)
    return store


def test_a_rare_class_is_not_ignored():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], [1200, 60])
    head = fit_head(stored(rng.normal(size=(1260, 2)) + 1.5 * labels[:, None]), labels, 2, 1.0)
    assert (head(stored(rng.normal(size=(500, 2)) + 1.5)).argmax(axis=1) == 1).mean() > 0.75


def test_the_head_never_holds_all_the_features():
    labels = np.arange(20_000) % 2
    features = stored(np.random.default_rng(0).normal(size=(20_000, 256)) + labels[:, None])
    tracemalloc.start()
    head = fit_head(features, labels, 2, 30.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (head(features).argmax(axis=1) == labels).all()
    assert peak < 20_000 * 256 * 4 / 5


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("more shapes")
    draw_shapes(folder, 70)
    return split_folder(folder, 32)


def run(photos, **options):
    keras.utils.set_random_seed(0)
    return train_classifier(small_net(), *photos, epochs=3, **options)


def test_an_interrupted_run_resumes_after_its_last_finished_epoch(photos, tmp_path, monkeypatch):
    save, checkpoint = fine_tuning.save_checkpoint, tmp_path / "m.checkpoint"

    def save_and_stop(*args):
        save(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fine_tuning, "save_checkpoint", save_and_stop)
        run(photos, checkpoint=checkpoint)
    resumed, whole = run(photos, checkpoint=checkpoint)[1], run(photos)[1]
    assert (resumed.resumed_after, whole.resumed_after) == (1, 0)
    assert [p.val_loss for p in resumed.fine_tuning] == pytest.approx([p.val_loss for p in whole.fine_tuning], rel=1e-3)
    assert run(photos, checkpoint=checkpoint, seed=1)[1].resumed_after == 0


def test_validation_photos_change_nothing_in_the_model(photos):
    train, val = photos
    (model, history), (other, _) = run(photos), run((train, val.sample(3)))
    for ours, theirs in zip(model.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    last = (history.fine_tuning if history.fine_tuned else history.head)[-1]
    assert evaluate(KerasRunner(model), val).accuracy == pytest.approx(last.val_accuracy)


@pytest.mark.parametrize(
    ("sizes", "rate"), [([8, 8], 0.005), ([60, 60, 9000], 0.005), ([240, 240], 0.01), ([9000, 9000], 0.015)]
)
def test_the_rate_follows_the_usual_size_of_a_class(sizes, rate):
    assert fine_tuning.peak_rate(np.repeat(range(len(sizes)), sizes)) == pytest.approx(rate)


def test_fine_tuning_that_hurts_is_dropped(photos, monkeypatch):
    monkeypatch.setattr(fine_tuning, "_RATE", 30.0)
    model, history = run(photos)
    assert not history.fine_tuned
    assert evaluate(KerasRunner(model), photos[1]).accuracy == pytest.approx(history.head[-1].val_accuracy)


def test_fine_tuning_is_kept_where_the_head_knows_the_tuning_photos_by_heart(tmp_path):
    rng = np.random.default_rng(0)
    for label, scene in enumerate(rng.integers(256, size=(3, 4, 4, 3), dtype="uint8")):
        (tmp_path / str(label)).mkdir()
        for number, box in enumerate(rng.uniform([0, 0, 3.5, 3.5], [0.5, 0.5, 4, 4], (100, 4))):
            Image.fromarray(scene).resize((32, 32), box=tuple(box)).save(tmp_path / f"{label}/{number}.png")
    history = run(split_folder(tmp_path, 32))[1]
    assert history.head[-1].val_loss < history.fine_tuning[-1].val_loss
    assert history.fine_tuned
