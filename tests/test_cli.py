import json
import shutil

import keras
import pytest
from conftest import python

import zoo
from zoo.cli import main
from zoo.layers import labels_of
from zoo.runtime import open_runner
from zoo.training import transfer

RENAMED = {"circle": "2", "square": "10", "star": "<b>étoile & co"}


@pytest.fixture
def command(capfd):
    def run(*args):
        assert main([*map(str, args), "--json"]) == 0, capfd.readouterr().err
        return json.loads(capfd.readouterr().out)

    return run


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    """A folder with `photos` in three classes, and the outputs of `zoo train` on them."""
    root = tmp_path_factory.mktemp("trained")
    for old, new in RENAMED.items():
        shutil.copytree(shapes / old, root / "photos" / new)
    assert main(["train", str(root / "photos"), "-o", str(root / "m.tflite"), "--size", "96"]) == 0
    return root


def test_train_writes_three_files_with_one_order_of_labels(trained):
    assert sorted(path.name for path in trained.iterdir()) == ["m.html", "m.keras", "m.tflite", "photos"]
    labels = list(RENAMED.values())
    assert open_runner(trained / "m.tflite").labels == labels_of(keras.saving.load_model(trained / "m.keras")) == labels
    page = (trained / "m.html").read_text("utf-8")
    assert page.index("<th>2<") < page.index("<th>10<") < page.index("<th>&lt;b&gt;étoile &amp; co<")
    assert "<b>étoile" not in page
    assert "http" not in page


def test_predict_and_eval_agree_between_the_file_and_the_keras_model(trained, command):
    photo = trained / "photos/10/3.jpg"
    (lite,), (full,) = (command("predict", trained / name, photo) for name in ("m.tflite", "m.keras"))
    assert (lite["path"], lite["top"][0]["label"]) == (str(photo), "10")
    assert lite["top"][0]["score"] == pytest.approx(full["top"][0]["score"], abs=1e-4)
    result = command("eval", trained / "m.tflite", trained / "photos")
    assert result["photos"] == 60
    assert result["accuracy"] > 0.9


def test_eval_matches_classes_by_name(trained, command, tmp_path):
    shutil.copytree(trained / "photos/10", tmp_path / "10")
    assert command("eval", trained / "m.tflite", tmp_path)["accuracy"] > 0.9


def test_training_goes_on_from_the_saved_model_with_a_new_class(trained, shapes, command, tmp_path):
    shutil.copytree(trained / "photos", tmp_path / "photos")
    shutil.copytree(shapes / "triangle", tmp_path / "photos/triangle")
    result = command(
        "train", tmp_path / "photos", "--model", trained / "m.keras", "-o", tmp_path / "m.tflite", "--int8"
    )
    assert [row["label"] for row in result["classes"]] == [*RENAMED.values(), "triangle"]
    assert min(result["accuracy"], result["float_accuracy"]) > 0.8


def test_export_and_bench(trained, command, tmp_path):
    assert (
        command("export", trained / "m.keras", "-o", tmp_path / "m.onnx")["bytes"]
        == (tmp_path / "m.onnx").stat().st_size
    )
    first, second = command("bench", trained / "m.tflite", trained / "m.tflite", "--rounds", 3)
    assert first["speedup"] == 1
    assert second["speedup_low"] <= second["speedup"] <= second["speedup_high"]


def test_list_says_which_models_have_weights(command):
    weights = {row["name"]: row["weights"] for row in command("list")}
    assert list(weights) == zoo.list_models()
    assert [weights[f"mobilenetv2{end}"] for end in ("", "_flgc_g4", "_flgc_g7")] == [
        "download",
        "included",
        None,
    ]


def test_demo(command, tmp_path):
    result = command("demo", "-o", tmp_path)
    assert result["accuracy"] > 0.85
    assert len(result["bench"]) == 2


def test_running_a_tflite_file_imports_neither_tensorflow_nor_keras(trained):
    code = """import sys
from zoo.cli import main
model, photos = sys.argv[1:]
for args in (["list"], ["predict", model, photos], ["eval", model, photos], ["bench", model, "--rounds", "1"]):
    assert main(args) == 0
print({"tensorflow", "keras"} & set(sys.modules))"""
    assert python(code, trained / "m.tflite", trained / "photos").endswith("set()\n")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("train missing -o m.tflite", "missing: No such file"),
        ("train empty -o m.tflite", "has no photos"),
        ("train single -o m.tflite", "only one class"),
        ("train broken -o m.tflite", r"bad\x1b.jpg: it is empty"),
        ("train photos -o m.tflite/inside.tflite", "not a folder"),
        ("train photos -o m.txt", ".tflite or .onnx"),
        ("train photos -o m.tflite --model mobilenet", "nearest names"),
        ("train fewer -o m.tflite --model m.keras", "would forget"),
        ("predict m.tflite nothing.jpg", "nothing.jpg: No such file"),
        ("predict nothing.tflite photos", "nothing.tflite: No such file"),
        ("predict junk.tflite photos", "LiteRT cannot run"),
        ("predict junk.keras photos", "not a Keras model"),
        ("eval m.tflite single", "no label for the folders only"),
        ("export m.tflite -o n.tflite", "a .keras file"),
    ],
)
def test_errors_are_one_line_before_any_training(args, message, trained, tmp_path, monkeypatch, capfd):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(transfer, "Trainee")
    (tmp_path / "empty").mkdir()
    shutil.copytree("photos/2", "single/only")
    shutil.copytree("photos", "fewer", ignore=shutil.ignore_patterns("10"))
    shutil.copytree("photos", "broken")
    for name in ("broken/2/bad\x1b.jpg", "junk.tflite", "junk.keras"):
        (tmp_path / name).write_text("junk")
    assert main(args.split()) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in trained.glob("m.*"))
