import shutil
import unicodedata

import numpy as np
import pytest
from conftest import picture
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import zoo
from zoo.data.folders import natural_order
from zoo.data.splitting import split_folder


def fill(root, counts, seed=0):
    for name, count in counts.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for _ in range(count):
            seed += 1
            picture(seed).save(root / name / f"{seed}.png")
    return root


def counts(photos):
    return dict(zip(photos.class_names, np.bincount(photos.labels, minlength=len(photos.class_names)), strict=True))


def test_unreadable_photos_are_named_and_the_rest_keep_their_class_and_side(tmp_path):
    fill(tmp_path, {"train/a": 2, "train/b": 2, "val/a": 1, "val/b": 1})
    (tmp_path / "train/a/0.jpg").touch()
    (tmp_path / "val/a/0.jpg").symlink_to("gone")
    with pytest.warns(zoo.SkippedPhoto) as warned:
        parts = split_folder(tmp_path, 32)
    assert [str(w.message).split(": ")[1][:7] for w in warned] == ["it is e", "No such"]
    assert [[(p.name, label) for p, label in zip(part.paths, part.labels, strict=True)] for part in parts] == [
        [("1.png", 0), ("2.png", 0), ("3.png", 1), ("4.png", 1)],
        [("5.png", 0), ("6.png", 1)],
    ]
    np.testing.assert_array_equal(parts[1].pixels()[1], zoo.data.read_image(tmp_path / "val/b/6.png", 32))
    for path in tmp_path.glob("train/b/*"):
        path.write_text("")
    with pytest.warns(zoo.SkippedPhoto), pytest.raises(zoo.ZooError, match="photo of b is unreadable"):
        split_folder(tmp_path, 32)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ({"a": 0}, "has no photos"),
        ({".": 3}, "no class folders"),
        ({"a": 3, "b": 0}, "only one class"),
        ({"a": 1, "b": 1}, "too few photos"),
        ({"a": 2, "b\nc": 2}, "one line"),
        ({"train/a": 2, "train/b": 2, "val/c": 1}, "lacks: c"),
    ],
)
def test_unusable_folders_name_the_cause(content, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        split_folder(fill(tmp_path / "photos", content or {}), 32)


def test_the_split_is_stratified_and_seeded(tmp_path):
    fill(tmp_path, {"many": 40, "pair": 2, "single": 1})
    train, val = split_folder(tmp_path, 32)
    assert (counts(train), counts(val)) == (
        {"many": 32, "pair": 1, "single": 1},
        {"many": 8, "pair": 1, "single": 0},
    )
    assert (
        set(split_folder(tmp_path, 32)[1].paths) == set(val.paths) != set(split_folder(tmp_path, 32, seed=1)[1].paths)
    )


@pytest.mark.parametrize("seed", range(3))
def test_copies_are_never_on_both_sides(seed, tmp_path):
    for path in list(fill(tmp_path, {"a": 10, "b": 10}).rglob("*.png")):
        shutil.copy(path, tmp_path / "b" / f"{path.stem}.copy.png")
        Image.open(path).resize((60, 48)).save(path.with_suffix(".smaller.jpg"), quality=90)
    train, val = ({path.name.split(".")[0] for path in part.paths} for part in split_folder(tmp_path, 64, seed=seed))
    assert val
    assert not train & val


def test_a_series_from_a_fixed_camera_is_not_taken_for_copies(tmp_path):
    for number in range(40):
        image = picture(0)
        image.paste("black", (number, 9, number + 1, 10))
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        image.save(tmp_path / "ab"[number % 2] / f"{number}.png")
    assert len(split_folder(tmp_path, 64)[1]) >= 8


@pytest.mark.parametrize("name", ["val", "valid", "Validation", "test"])
def test_the_users_own_split_is_kept_less_its_leaks(name, tmp_path):
    fill(tmp_path, {"train/a": 3, "train/b": 3, f"{name}/b": 2})
    shutil.copy(tmp_path / name / "b/7.png", tmp_path / "train/b/leak.png")
    train, val = split_folder(tmp_path, 32)
    assert (counts(train), counts(val)) == ({"a": 3, "b": 3}, {"a": 0, "b": 2})


def test_train_can_be_a_class(tmp_path):
    assert split_folder(fill(tmp_path, {"bus": 3, "train/steam": 3}), 32)[0].class_names == ["bus", "train"]


def test_nested_photos_count_and_litter_does_not(tmp_path):
    fill(tmp_path, {"a/2024/may": 5, "b": 5, "__MACOSX/a": 1, ".ipynb_checkpoints": 1, "b/.thumbnails": 1})
    (tmp_path / "b/._1.jpg").write_bytes(b"\0")
    (tmp_path / "b/notes.txt").write_text("hello")
    (tmp_path / "b/loop").symlink_to(tmp_path / "b")
    assert counts(split_folder(tmp_path, 32)[0]) == {"a": 4, "b": 4}


def test_labels_are_in_natural_order_with_composed_accents(tmp_path):
    fill(tmp_path, dict.fromkeys(["10", "2", "1", "Zebra", "big cat", unicodedata.normalize("NFD", "café")], 2))
    assert split_folder(tmp_path, 32)[0].class_names == ["1", "2", "10", "big cat", "café", "Zebra"]


@given(st.lists(st.text(max_size=5)))
def test_any_names_have_one_order(names):
    assert sorted(names, key=natural_order) == sorted(reversed(names), key=natural_order)


def test_batches_hold_every_photo_once_with_its_label(shapes):
    train, val = zoo.data.from_folder(shapes, size=(32, 48), batch_size=7)
    assert np.bincount(np.concatenate([labels for _, labels in train])).tolist() == [16] * 4
    images, labels = val[0]
    assert (images.shape, images.dtype) == ((7, 32, 48, 3), np.float32)
    np.testing.assert_array_equal(images[0], zoo.data.read_image(val.photos.paths[0], (32, 48)))
    assert val.class_names[labels[0]] == val.photos.paths[0].parent.name
