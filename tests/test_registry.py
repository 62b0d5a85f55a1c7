"""What must hold for every model. Registering one is enough to have it tested."""

import keras
import numpy as np
import pytest
from conftest import noise, outputs

import zoo
import zoo_weights
from recipes import cards, model_table
from zoo.files import sha256
from zoo.layers import labels_of, set_learning
from zoo.models.registry import PRESETS
from zoo.runtime import open_runner
from zoo.training.statistics import calibrate

INCLUDED = [name for name, preset in PRESETS.items() if preset.weights == "included"]


@pytest.mark.parametrize("name", zoo.list_models())
def test_it_takes_a_new_head_trains_saves_reloads_and_exports(name, tmp_path):
    weights = "pretrained" if name in INCLUDED else None
    model, images = zoo.load(name, classes=["a", "b", "c"], weights=weights, input_size=32), noise(24)
    assert len(model.trainable_weights) == 2 or not weights
    model.trainable = True
    # Eager steps save the time of compiling. A new head starts at zero, so the first step stops there.
    model.compile(keras.optimizers.SGD(0.01, global_clipnorm=1.0), "sparse_categorical_crossentropy", run_eagerly=True)
    stem = model.trainable_weights[0].numpy()
    losses = [model.train_on_batch(images, np.arange(24) % 3) for _ in range(1 + bool(weights))]
    assert np.isfinite(losses).all()
    assert not np.array_equal(stem, model.trainable_weights[0].numpy())
    if not weights:
        set_learning(model, groups=False)
        calibrate(model, images)

    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras", compile=False)
    runner, expected = open_runner(zoo.export(loaded, tmp_path / "m.tflite").path), outputs(model, images)
    assert runner.labels == labels_of(loaded) == ["a", "b", "c"]
    assert np.ptp(expected, axis=0).max() > 1e-4
    np.testing.assert_allclose(runner(images), expected, atol=np.ptp(expected, axis=0).max() / 20)


@pytest.mark.parametrize("name", INCLUDED)
def test_included_weights_have_a_full_card_and_their_own_head(name):
    card = zoo_weights.card(name)
    assert {"format", "sha256", "data", "recipe", "teacher", "licence", "measured"} <= card.keys()
    assert card["sha256"] == sha256(zoo_weights.FOLDER / f"{name}.npz")
    model = zoo.load(name, input_size=32)
    classes = PRESETS[name].labels
    assert labels_of(model) == (classes and zoo_weights.labels(classes))
    np.testing.assert_allclose(np.linalg.norm(outputs(model, noise(2)), 1 if classes else 2, axis=1), 1, rtol=1e-4)


def test_the_table_in_the_docs_follows_the_registry_and_the_cards():
    assert model_table.table() in model_table.PAGE.read_text("utf-8")


def test_pruned_weights_bring_their_own_widths(tmp_path, monkeypatch):
    name, images = "reid_mobilenetv2_pruned", noise()
    pruned = zoo.prune.channels(zoo.load(name, weights=None, input_size=32), 0.5)
    calibrate(pruned, images)
    monkeypatch.setattr(zoo_weights, "FOLDER", tmp_path)
    filters = {layer.name: layer.filters for layer in pruned.layers if hasattr(layer, "filters")}
    cards.write_card(name, cards.pack(pruned, name), filters=filters)
    np.testing.assert_allclose(outputs(zoo.load(name, input_size=32), images), outputs(pruned, images), atol=1e-4)
