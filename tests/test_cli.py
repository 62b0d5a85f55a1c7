import json
import shutil

import cv2
import keras
import numpy as np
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


def test_a_broken_photo_is_named_and_the_others_get_their_answers(trained, tmp_path, capfd):
    shutil.copytree(trained / "photos/10", tmp_path / "10")
    (tmp_path / "10/0.jpg").write_text("junk")
    (tmp_path / "10/1.jpg").rename(tmp_path / "10/=1+1\nforged: line.jpg")
    for name, status in (("eval", 0), ("predict", 1)):
        assert main([name, str(trained / "m.tflite"), str(tmp_path)]) == status
        printed = capfd.readouterr()
        assert "10/0.jpg: it is empty or not an image" in printed.err
    assert len(printed.out.splitlines()) == 19
    assert r"=1+1\nforged: line.jpg: 10" in printed.out


def test_a_full_disk_is_named_and_leaves_the_earlier_outputs_whole(trained, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    code = """import os, resource, sys
from zoo.cli import main
os.dup2(1, 2)
for most in (100_000, 4_000_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, resource.RLIM_INFINITY))
    assert main(["train", sys.argv[1], "-o", sys.argv[2], "--size", "32"]) == 1"""
    lines = [line for line in python(code, tmp_path / "photos", tmp_path / "m.tflite").splitlines() if "zoo:" in line]
    assert ["File too large" in line for line in lines] == [True, True], lines
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.html", "m.keras", "m.tflite", "photos"]
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in trained.glob("m.*"))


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


def test_inspect_counts_zeros_and_draws_pictures(trained, command, tmp_path):
    model = keras.saving.load_model(trained / "m.keras")
    model.get_layer("stem").kernel.assign(model.get_layer("stem").kernel * (np.arange(32) >= 8))
    model.save(tmp_path / "m.keras")
    result = command("inspect", tmp_path / "m.keras", "-o", tmp_path, "--photo", trained / "photos/2/0.jpg")
    assert result["total"]["madds"] == zoo.cost(model).total_madds
    assert result["layers"][0]["zeros"] == np.mean(model.get_layer("stem").kernel.numpy() == 0) >= 0.25
    assert sorted(path.stem for path in tmp_path.glob("*.png")) == ["feature_maps", "groups", "kernels"]
    assert (zoo.data.read_image(tmp_path / "kernels.png")[2:66, 2:66] == 127).all()


def test_camera_labels_each_frame_of_a_video(trained, command, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "in.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (160, 160))
    for name in ["2/1.jpg"] * 3 + ["10/3.jpg"] * 2:
        writer.write(cv2.imread(str(trained / "photos" / name)))
    writer.release()
    result = command("camera", trained / "m.tflite", "--source", tmp_path / "in.mp4", "-o", tmp_path / "out.mp4")
    assert result["labels"] == {"2": 3, "10": 2}
    before, after = (cv2.VideoCapture(str(tmp_path / name)).read()[1].astype(int) for name in ("in.mp4", "out.mp4"))
    change = np.abs(after - before)
    assert change[:36, :70].mean() > 5 * change[60:].mean()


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
        ("predict m.tflite bad\x1b.jpg", r"bad\x1b.jpg: it is empty"),
        ("predict lambda.keras photos", "cannot open lambda.keras"),
        ("train photos -o m.tflite/inside.tflite", "not a folder"),
        ("train photos -o m.txt", ".tflite or .onnx"),
        ("train photos -o m.tflite --model mobilenet", "nearest names"),
        ("train fewer -o m.tflite --model m.keras", "would forget"),
        ("predict m.tflite nothing.jpg", "nothing.jpg: No such file"),
        ("predict nothing.tflite photos", "nothing.tflite: No such file"),
        ("predict junk.tflite photos", "LiteRT cannot run"),
        ("predict junk.keras photos", "not a Keras model"),
        ("eval m.tflite single", "no label for the folders only"),
        ("camera m.tflite", "no screen"),
        ("camera m.tflite --source 97 -o out.mp4", "no camera 97"),
        ("camera m.tflite --source junk.keras -o out.mp4", "not a video"),
        ("export m.tflite -o n.tflite", "a .keras file"),
    ],
)
def test_errors_are_one_line_before_any_training(args, message, trained, tmp_path, monkeypatch, capfd):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DISPLAY", "")
    monkeypatch.setenv("WAYLAND_DISPLAY", "")
    monkeypatch.delattr(transfer, "Trainee")
    (tmp_path / "empty").mkdir()
    shutil.copytree("photos/2", "single/only")
    shutil.copytree("photos", "fewer", ignore=shutil.ignore_patterns("10"))
    keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Lambda(lambda x: x)]).save("lambda.keras")
    for name in ("bad\x1b.jpg", "junk.tflite", "junk.keras"):
        (tmp_path / name).write_text("junk")
    assert main(args.split()) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in trained.glob("m.*"))
