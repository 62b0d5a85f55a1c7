import itertools
import json
import os
import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest
from conftest import noise, outputs, small_net
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers

import zoo
from zoo.cli import main
from zoo.compression import TOOLS, candidates, job
from zoo.compression.candidates import Candidate, recovered
from zoo.compression.plans import Plan
from zoo.compression.search import find_plans, mildest
from zoo.data.images import read_image
from zoo.data.shapes import draw_shapes
from zoo.layers import labels_of
from zoo.runtime import open_runner
from zoo.training.distillation import Distiller

LABELS = ["red", "<i>green", "blue"]


def by_madds(model):
    """A stand-in for timing, since speed is never tested."""
    full = zoo.cost(model).total_madds
    return lambda plan: zoo.cost(plan.apply(model)).total_madds / full


@settings(max_examples=100)
@given(st.floats(0.01, 0.99), st.floats(0, 0.6), st.floats(0.5, 2))
def test_the_search_stops_at_the_mildest_plan_that_is_fast_enough(target, fixed, power):
    ladder = [(1 - step / 20, Plan(ratio=step / 20)) for step in range(1, 19)]

    def time(plan):
        return fixed + (1 - fixed) * (1 - plan.ratio) ** power

    found = mildest(Plan(), ladder, target, time)
    first = next((plan for _, plan in ladder if time(plan) <= target), ladder[-1][1])
    assert found == first or 0.95 * target <= time(found) <= target


def test_each_tool_is_tried_alone_and_mixed():
    stack = [layers.Conv2D(128, 4, 4), layers.Conv2D(256, 1), layers.Conv2D(128, 1), layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((64, 96, 3)), *stack, layers.Dense(3, "softmax")])
    plans = find_plans(model, 3, TOOLS, by_madds(model))
    used = [(bool(plan.size), bool(plan.ratio), plan.groups > 1) for plan in plans]
    assert used == [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1)]
    assert max(map(by_madds(model), plans)) < 1 / 3
    assert plans[0].size == (32, 48)


def test_a_model_that_fits_one_size_keeps_it():
    stack = [layers.Conv2D(32, 8, 8), layers.Conv2D(32, 1), layers.Flatten(), layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((64, 64, 3)), *stack])
    (plan,) = find_plans(model, 1.5, TOOLS, by_madds(model))
    assert plan == Plan(ratio=plan.ratio)


def test_a_student_of_a_smaller_size_learns_the_teachers_answers():
    teacher = small_net(groups=1, size=64)
    student, images = Plan((32, 32), 0.5).apply(teacher), noise(32, 64, seed=1)
    assert student.get_layer("features").filters == 64 > 2 * student.get_layer("one_expand").filters

    def error():
        return np.abs(outputs(student, images[:, ::2, ::2]) - outputs(teacher, images)).mean()

    before = error()
    zoo.distill(student, teacher, noise(256, 64), epochs=10)
    assert error() < before / 2


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Tinted photos, and a model for them whose labels are not in the folders' order."""
    root = tmp_path_factory.mktemp("colours")
    draw_shapes(root / "shapes", 5)
    images = np.array([read_image(path, 64) for path in sorted(root.glob("shapes/*/*"))])
    tinted = [images * 0.4 + 150 * tint for tint in np.eye(3)]
    for label, group in zip(LABELS, tinted, strict=True):
        (root / "photos" / label).mkdir(parents=True)
        for index, image in enumerate(group):
            keras.utils.save_img(root / "photos" / label / f"{index}.png", image, scale=False)
    keras.utils.set_random_seed(0)
    model = small_net(groups=1, labels=LABELS, size=64)
    zoo.layers.set_learning(model, statistics=False)
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    model.fit(np.concatenate(tinted), np.repeat(range(3), len(images)), batch_size=16, epochs=10, verbose=0)
    model.save(root / "big.keras")
    return root


def interrupt_the_long_run(args, monkeypatch):
    """Stop at its first checkpoint. After this, to plan or to train an earlier step again is an error."""
    save, train = Distiller.save, Distiller.train

    def save_and_stop(run, path):
        save(run, path)
        raise KeyboardInterrupt

    def go_on(run, batches):
        assert (run.step, run.steps) == (100, 200) or list(args[3].parent.rglob("*_long.tflite"))
        return train(run, batches)

    with monkeypatch.context() as patch:
        patch.setattr(Distiller, "save", save_and_stop)
        assert main(["compress", *map(str, args)]) == 130
    monkeypatch.delattr(candidates, "find_plans")
    monkeypatch.setattr(Distiller, "train", go_on)


@pytest.mark.parametrize(("speedup", "met"), [(1.5, True), (500, False)])
def test_compress_writes_the_best_it_found(speedup, met, colours, tmp_path, monkeypatch, capfd):
    timed = job.benchmark
    speeds = itertools.cycle([1, 2, 3])
    monkeypatch.setattr(job, "benchmark", lambda paths: [replace(t, speedup=next(speeds)) for t in timed(paths, 1)])
    monkeypatch.setattr(candidates, "find_plans", lambda *_: [Plan((48, 48)), Plan((32, 32), 0.9)])
    args = [colours / "big.keras", colours / "photos", "-o", tmp_path / "s.tflite", "--speedup", speedup, "--steps", 20]
    if met:
        interrupt_the_long_run(args, monkeypatch)
    assert main(["compress", *map(str, args), "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert (result["resumed"], sorted(os.listdir(tmp_path))) == (met, ["s.html", "s.keras", "s.tflite"])
    trials, (chosen,) = result["tried"][1:3], [row for row in result["tried"] if row["chosen"]]
    best = min(result["tried"][1:], key=lambda row: row["divergence"]) if met else trials[-1]
    assert (result["tried"][3]["name"], result["tried"][3]["steps"]) == (trials[-1]["name"], 200)
    assert (result["target_met"], chosen["name"], chosen["speedup"]) == (met, best["name"], best["speedup"])
    assert chosen["divergence"] <= best["divergence"]
    assert min(result["original_accuracy"], result["accuracy"]) > 0.9
    runner, model = open_runner(tmp_path / "s.tflite"), keras.saving.load_model(tmp_path / "s.keras")
    assert runner.labels == labels_of(model) == LABELS
    images = noise(size=result["input_size"][0])
    np.testing.assert_allclose(runner(images), outputs(model, images), atol=1e-4)
    assert ("cannot be met" in (tmp_path / "s.html").read_text("utf-8")) != met


def test_compress_runs_on_real_timings(colours, tmp_path, capfd):
    args = [colours / "big.keras", colours / "photos", "-o", tmp_path / "s.tflite", "--speedup", 500, "--steps", 10]
    assert main(["compress", *map(str, args), "--tools", "size"]) == 0
    assert "500x cannot be met" in capfd.readouterr().out
    assert open_runner(tmp_path / "s.tflite").shape == (32, 32, 3)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("big.keras photos -o big.tflite", "would replace big.keras"),
        ("big.keras photos -o s.onnx", ".tflite"),
        ("big.keras photos -o s.tflite --speedup nan", "above 1"),
        ("big.keras shapes -o s.tflite", "no label for the folders"),
        ("big.keras fewer -o s.tflite", "no photos of red"),
        ("big.keras swapped -o s.tflite", "no better than chance"),
        ("big.keras photos -o s.tflite --tools groups", "groups can change nothing"),
    ],
)
def test_errors_come_before_any_training(args, message, colours, tmp_path, monkeypatch, capfd):
    shutil.copytree(colours, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(candidates, "recover")
    shutil.copytree("photos", "fewer", ignore=shutil.ignore_patterns("red"))
    for old, new in zip(LABELS, np.roll(LABELS, 1), strict=True):
        shutil.copytree(f"photos/{old}", f"swapped/{new}")
    assert main(["compress", *args.split()]) == 1
    assert message in capfd.readouterr().err
    assert (tmp_path / "big.keras").read_bytes() == (colours / "big.keras").read_bytes()
    assert not list(tmp_path.glob("s.*"))


def test_a_model_without_labels_takes_the_folders_in_sorted_order(colours, tmp_path, capfd):
    head = layers.Dense(3, "softmax", use_bias=False)
    model = keras.Sequential([keras.Input((8, 8, 3)), layers.GlobalAveragePooling2D(), head])
    head.kernel.assign(np.eye(3)[:, np.argsort(LABELS)])
    model.save(tmp_path / "m.keras")
    assert main(["eval", str(tmp_path / "m.keras"), str(colours / "photos"), "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["accuracy"] == 1


def test_a_collapsed_candidate_is_never_kept():
    made = [Candidate(Plan(), None, 0.0, agreement, 1.0) for agreement in (0.95, 0.2, 0.85)]
    assert recovered(made) == [made[0], made[2]]
