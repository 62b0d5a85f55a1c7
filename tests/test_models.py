import shutil

import keras
import numpy as np
import pytest
from conftest import noise, outputs, python, small_net

import zoo
import zoo_weights
from zoo.files import sha256
from zoo.layers import FLGC, labels_of
from zoo.models import mobilenetv2, weight_files

FLAGSHIP = "mobilenetv2_flgc_g4"


@pytest.mark.parametrize(
    ("groups", "madds", "params"), [(1, 266.7, 2.191), (2, 156.9, 1.183), (4, 102.0, 0.679), (8, 74.5, 0.427)]
)
def test_cost_of_the_papers_networks(groups, madds, params):
    cost = zoo.cost(mobilenetv2.backbone((32, 32), groups, small_images=True))
    assert (round(cost.madds / 1e6, 1), round(cost.params / 1e6, 3)) == (madds, params)


@pytest.mark.parametrize(
    ("name", "madds", "params", "tolerance"),
    [
        # computed from the paper's description
        ("resnet50_flgc_g2", 363.5, 5.352, 5e-4),
        ("resnet50_flgc_g4", 203.0, 2.698, 5e-4),
        ("resnet50_flgc_g8", 122.8, 1.370, 5e-4),
        ("mobilenetv2_flgc_g4_cifar10", 102.0, 0.679, 1e-3),
        # published, with widths fitted to them
        ("resnet50_flgc1_cifar10", 23, 0.22, 0.03),
        ("resnet50_flgc2_cifar10", 44, 0.68, 0.03),
    ],
)
def test_cost_without_the_shortcuts_as_the_paper_counts(name, madds, params, tolerance):
    rows = zoo.cost(zoo.load(name, weights=None)).layers
    rows = [row for row in rows if row.kind != "Dense" and "shortcut" not in row.name]
    assert sum(row.madds for row in rows) / 1e6 == pytest.approx(madds, tolerance)
    assert sum(row.params for row in rows) / 1e6 == pytest.approx(params, tolerance)


@pytest.mark.parametrize(
    ("name", "madds", "params"), [("condensenet_flgc_g4", 516.6, 5.81), ("condensenet_flgc_cifar10", 62.4, 0.52)]
)
def test_cost_of_condensenet_with_normalisation_and_the_madds_of_half_the_classifier(name, madds, params):
    model = zoo.load(name, weights=None)
    cost, others = zoo.cost(model), sum(np.prod(w.shape) for w in model.weights if w.name in ("gamma", "beta", "bias"))
    assert (round((cost.madds + cost.total_madds) / 2e6, 1), round((cost.total_params + others) / 1e6, 2)) == (
        madds,
        params,
    )


def test_the_embedding_stays_under_a_new_head():
    model = zoo.load("resnet50_flgc_g8", classes=3, weights=None, input_size=32)
    assert model.get_layer("logits").input is model.get_layer("embedding").output


def test_cost_at_224_px():
    dense, grouped = (zoo.cost(zoo.load(name, weights=None)) for name in ("mobilenetv2", FLAGSHIP))
    assert (round(dense.madds / 1e6), round(grouped.madds / 1e6)) == (299, 181)
    assert dense.total_params - dense.params == 1280 * 1000
    assert dense.total_madds == zoo.cost(keras.applications.MobileNetV2(weights=None)).total_madds
    assert f"{dense.total_madds:,}" in str(dense)


def test_the_flagships_features_are_trained(shapes):
    """Without any fitting, most drawn shapes lie nearest to one of their own kind. Chance is a quarter."""
    photos = zoo.data.from_folder(shapes, 128)[0].photos
    features = outputs(zoo.load(FLAGSHIP, include_top=False, input_size=128), photos.pixels()).mean(axis=(1, 2))
    similarity = np.corrcoef(features) - np.eye(len(features))
    assert np.mean(photos.labels[similarity.argmax(axis=1)] == photos.labels) > 0.7


@pytest.mark.parametrize("reopened", [False, True])
def test_classes_put_a_new_head_on_a_frozen_backbone(reopened, tmp_path):
    model = zoo.load(FLAGSHIP, classes=["x", "y"], input_size=(32, 64))
    if reopened:
        model.save(tmp_path / "m.keras")
        model = keras.saving.load_model(tmp_path / "m.keras")
    assert (model.input_shape, labels_of(model)) == ((None, 32, 64, 3), ["x", "y"])
    assert [tuple(weight.shape) for weight in model.trainable_weights] == [(1280, 2), (2,)]
    model.trainable = True
    assert {weight.name for weight in model.trainable_weights} == {"kernel", "bias", "gamma", "beta"}
    assert len(model.trainable_weights) > 150
    zoo.layers.set_learning(model, groups=True)
    assert "filter_logits" in {weight.name for weight in model.trainable_weights}


def test_without_the_top_it_ends_in_a_feature_map():
    assert zoo.load(FLAGSHIP, include_top=False, input_size=64).output_shape == (None, 2, 2, 1280)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mobilnetv2_flgc_g4", {}, "nearest names are mobilenetv2_flgc_g4"),
        ("mobilenetv2_flgc_g7", {}, "no trained weights"),
        (FLAGSHIP, {"weights": "imagenet"}, "pretrained"),
        (FLAGSHIP, {"classes": 1}, "at least two"),
        (FLAGSHIP, {"classes": ["a", "a"]}, "different labels"),
        (FLAGSHIP, {"classes": "cat"}, "list of labels"),
        (FLAGSHIP, {"classes": 2, "include_top": False}, "only one"),
        (FLAGSHIP, {"input_size": 8}, "at least 32"),
    ],
)
def test_bad_requests_name_the_cause(name, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(name, **options)


def test_damaged_weights_are_refused(tmp_path, monkeypatch):
    shutil.copy(zoo_weights.FOLDER / f"{FLAGSHIP}.json", tmp_path)
    (tmp_path / f"{FLAGSHIP}.npz").write_bytes((zoo_weights.FOLDER / f"{FLAGSHIP}.npz").read_bytes()[:-1])
    monkeypatch.setattr(zoo_weights, "FOLDER", tmp_path)
    with pytest.raises(zoo.ZooError, match="damaged"):
        zoo.load(FLAGSHIP, classes=2)


def test_no_network_is_an_error_and_not_random_weights(tmp_path):
    code = "import zoo\ntry: zoo.load('mobilenetv2')\nexcept zoo.ZooError as error: print(error)"
    assert "cannot download timm/mobilenetv2_100" in python(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))


def test_packed_weights_round_trip_and_hold_only_the_groups(tmp_path):
    model, other, path = small_net(groups=3), small_net(groups=3), tmp_path / "w.npz"
    weight_files.save_packed(model, path)
    weight_files.load_packed(other, path, sha256(path))
    np.testing.assert_allclose(outputs(other, noise()), outputs(model, noise()), atol=2e-3)
    assert np.load(path)["one_expand/kernel"].size == 16 * 48 // 3


@pytest.mark.parametrize("imports", ["zoo, keras", "keras, zoo"])
def test_a_saved_model_opens_in_a_new_process(imports, tmp_path):
    model = small_net(labels=["2", "10", "é ü"])
    model.save(tmp_path / "m.keras")
    groups = [layer.get_groups()[0].tolist() for layer in model.layers if isinstance(layer, FLGC)]
    code = f"""import sys, {imports}
model = keras.saving.load_model(sys.argv[1])
grouped = [layer for layer in model.layers if hasattr(layer, 'get_groups')]
print(ascii(model.layers[-1].labels), [layer.get_groups()[0].tolist() for layer in grouped])"""
    assert python(code, tmp_path / "m.keras").strip() == f"{('2', '10', 'é ü')!a} {groups}"
