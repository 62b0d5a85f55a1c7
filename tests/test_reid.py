import json
import shutil

import keras
import numpy as np
import pytest
from conftest import python, small_net
from PIL import Image

import zoo
from zoo.cli import main
from zoo.graph import Graph
from zoo.reid import embedders, gallery_file, indexing
from zoo.reid.people import find_people, split_people
from zoo.reid.vectors import score_people
from zoo.runtime import open_runner
from zoo.training import checkpoints

ODD_NAME = "<b>Zoë & co"
NAMES = [ODD_NAME, *(f"person{number}" for number in range(1, 12))]


def draw(path, person, seed):
    """A person is three bands of colour, under light and noise that differ from photo to photo."""
    clothes, rng = np.random.default_rng(person).uniform(30, 220, (3, 1, 3)), np.random.default_rng([person, seed])
    pixels = clothes.repeat(16, axis=0) * rng.uniform(0.85, 1.15) + rng.normal(0, 10, (48, 24, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(path, "JPEG")
    return path


def train(root, output):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedders, "load", lambda *_, **__: small_backbone())
        arguments = ["-o", str(output), "--size", "32x32", "--epochs", "10", "--rate", "0.003", "--json"]
        return main(["reid", "train", str(root / "people"), *arguments])


def small_backbone():
    body = Graph(small_net(1)).rebuild(outputs=["two_add"])
    return keras.Model(body.input, keras.layers.Conv2D(32, 3, strides=2, padding="same")(body.output))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A folder with twelve `people`, and the outputs of `zoo reid train` on them."""
    root = tmp_path_factory.mktemp("reid")
    for person, name in enumerate(NAMES):
        for photo in range(5):
            draw(root / "people" / name / f"{photo}.jpg", person, photo)
    assert train(root, root / "m.tflite") == 0
    return root


@pytest.fixture
def work(root, tmp_path):
    """A copy of `root`, with a gallery `g` of its people."""
    shutil.copytree(root, tmp_path / "work")
    zoo.reid.index(root / "m.tflite", tmp_path / "work/people", tmp_path / "work/g")
    return tmp_path / "work"


def test_the_market_layout_drops_junk_and_keeps_distractors_nameless(tmp_path):
    names = {
        "bounding_box_train": ["0002_c1s1_000451_03.jpg", "0007_c2s3_070952_01.jpg"],
        "query": ["0001_c1s1_001051_00.jpg.jpg"],
        "bounding_box_test": ["-1_c1s1_000401_03.jpg", "0000_c1s1_000151_01.jpg", "0001_c6s3_077467_02.jpg"],
        "gt_bbox": ["0001_c1s1_001051_00.jpg"],
        "own/alice": ["0002_c12.jpg", "x.png"],
        "own/camera3": ["0005_c3s1_000451_03.jpg"],
    }
    for folder, files in names.items():
        for name in files:
            draw(tmp_path / folder / name, 0, 0)
    parts = (*split_people(tmp_path, 0), find_people(tmp_path / "own"))
    assert [list(zip(part.identities, part.cameras, strict=True)) for part in parts] == [
        [("0002", 1), ("0007", 2)],
        [("0001", 1)],
        [("", 1), ("0001", 6)],
        [("alice", 12), ("alice", -1), ("0005", 3)],
    ]


def test_batches_are_balanced_change_by_epoch_and_lack_the_held_out_people(root):
    batches, held = zoo.reid.from_folder(root / "people", (48, 24)), split_people(root / "people", 0)[1]
    assert sorted([*batches.identities, *set(held.identities)]) == sorted(NAMES)
    images, (_, labels) = batches[0]
    assert images.shape == (40, 48, 24, 3)
    assert np.bincount(labels).tolist() == [4] * 10
    batches.on_epoch_end()
    assert not np.array_equal(images, batches[0][0])


def test_a_held_out_photo_is_not_its_own_match(root, tmp_path):
    for name in "abcd":
        for photo in range(2):
            draw(tmp_path / name / f"{photo}.jpg", photo, ord(name))
    assert score_people(open_runner(root / "m.tflite"), *split_people(tmp_path, 0)[1:]).rank1 == 0


def test_an_interrupted_run_resumes_to_the_same_weights(root, tmp_path, monkeypatch, capfd):
    save = checkpoints.save_checkpoint

    def interrupt(path, state, notes):
        save(path, state, notes)
        if notes["epochs"] == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save_checkpoint", interrupt)
    assert train(root, tmp_path / "m.tflite") == 130
    assert train(root, tmp_path / "m.tflite") == 0
    printed = capfd.readouterr()
    summary, losses = json.loads(printed.out), [line.split()[-1] for line in printed.err.splitlines() if "loss" in line]
    assert (summary["resumed_after_epoch"], summary["queries"], summary["rank1"]) == (7, 10, 1)
    assert float(losses[-1]) < 0.8 * float(losses[0])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.keras", "m.tflite"]
    whole, resumed = (keras.saving.load_model(folder / "m.keras").get_layer("embedding") for folder in (root, tmp_path))
    np.testing.assert_allclose(resumed.kernel, whole.kernel, atol=1e-4)


def test_eval_index_and_search_run_without_tensorflow(root, tmp_path):
    known, stranger = draw(tmp_path / "known.jpg", 0, 99), tmp_path / "stranger.png"
    Image.new("RGB", (24, 48), "black").save(stranger)
    code = """
import sys
from zoo.cli import main
model, people, gallery, sheet, *photos = sys.argv[1:]
assert main(["reid", "eval", model, people]) == main(["reid", "index", model, people, "-o", gallery]) == 0
assert main(["reid", "search", model, gallery, *photos, "--sheet", sheet]) == 0
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    text = python(code, root / "m.tflite", root / "people", tmp_path / "g", tmp_path / "s.html", known, stranger)
    for part in ("on 60 queries", "one camera", "60 photos, 60 new, of 12", f"{known}: {ODD_NAME}", ".png: unknown"):
        assert part in text
    page = (tmp_path / "s.html").read_text("utf-8")
    assert (page.count("<img"), "<b>Zoë" in page, "&lt;b&gt;Zoë &amp; co" in page) == (12, False, True)


def test_only_new_pictures_are_embedded_and_moved_ones_take_their_new_name(work):
    (work / "people/person1").rename(work / "people/Ann")
    draw(work / "people/person2/0.jpg", 2, 50)
    draw(work / "people/person2/new.jpg", 2, 51)
    (work / "people/person3/0.jpg").unlink()
    done = zoo.reid.index(work / "m.tflite", work / "people", work / "g")
    assert (done.photos, done.people, done.embedded) == (61, 12, 2)
    moved = work.rename(work.with_name("moved"))
    (answer,) = zoo.reid.Gallery(moved / "m.keras", moved / "g").search([moved / "people/Ann/3.jpg"])
    assert (answer.identity, answer.matches[0].path) == ("Ann", str(moved / "people/Ann/3.jpg"))
    done = zoo.reid.index(moved / "m.tflite", moved / "people", moved / "g", drop_missing=True)
    assert (done.photos, done.embedded) == (60, 0)


def test_a_failed_or_interrupted_run_leaves_the_gallery_whole(work, monkeypatch):
    before = (work / "g").read_bytes()
    shutil.copy(work / "people/person2/0.jpg", work / "people/person1/broken.jpg")
    with pytest.raises(zoo.ZooError, match="one person only"):
        zoo.reid.index(work / "m.tflite", work / "people", work / "g")
    draw(work / "people/person1/broken.jpg", 1, 50)

    def half_write(arrays, path, notes):
        path.write_bytes(before[:99])
        raise KeyboardInterrupt

    monkeypatch.setattr(gallery_file.safetensors.numpy, "save_file", half_write)
    assert main(["reid", "index", *map(str, (work / "m.tflite", work / "people", "-o", work / "g"))]) == 130
    assert (work / "g").read_bytes() == before


def test_indexing_names_broken_photos_and_resumes_with_what_it_had_embedded(work, monkeypatch):
    for name in ("person1", "person2"):
        (work / "people" / name / "broken.jpg").write_bytes(b"")
    with pytest.warns(zoo.SkippedPhoto, match="broken") as warned:
        assert zoo.reid.index(work / "m.tflite", work / "people", work / "g").photos == 60
        assert len(warned) == 2
        assert zoo.reid.from_folder(work / "people", 32).photos.size == (32, 32)

        def interrupt(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(indexing, "_SAVE_EVERY", 25)
            patch.setattr(gallery_file, "write", interrupt)
            zoo.reid.index(work / "m.tflite", work / "people", work / "new")
        assert zoo.reid.index(work / "m.tflite", work / "people", work / "new").embedded == 10
    assert (work / "new").read_bytes() == (work / "g").read_bytes()
    assert not list(work.glob("*resume"))


def test_a_small_gallery_gives_ranks_and_no_verdict(root, tmp_path):
    photo = draw(tmp_path / "one/Ann/0.jpg", 1, 0)
    assert zoo.reid.index(root / "m.tflite", tmp_path / "one", tmp_path / "g").threshold is None
    gallery = zoo.reid.Gallery(root / "m.tflite", tmp_path / "g")
    answers = [gallery.search([photo], threshold=threshold)[0] for threshold in (None, 0.9)]
    assert [(a.known, a.identity, len(a.matches)) for a in answers] == [(None, None, 1), (True, "Ann", 1)]


def test_wrong_models_and_files_get_one_line_that_names_the_cause(work, capfd, monkeypatch):
    other = keras.saving.load_model(work / "m.keras")
    other.get_layer("embedding").kernel.assign_add(np.random.normal(0, 0.003, (32, 512)))
    other.save(work / "other.keras")
    small_net().save(work / "classifier.keras")
    (work / "cut").write_bytes((work / "g").read_bytes()[:-9])
    monkeypatch.chdir(work)
    for command, cause in {
        "reid search other.keras g people": "another model",
        "reid index other.keras people -o g": "another model",
        "reid search m.tflite cut people": "damaged",
        "reid search m.tflite nothing people": "No such file",
        "reid search m.tflite g people --sheet g": ".html",
        "reid index m.tflite people -o m.keras": "not a gallery",
        "reid eval classifier.keras people": "expected an embedder",
        "reid eval m.tflite people/person1": "names nobody",
        "predict m.tflite people": "zoo reid",
    }.items():
        assert main(command.split()) == 1
        (line,) = capfd.readouterr().err.splitlines()
        assert cause in line
