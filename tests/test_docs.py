"""The manual's Python runs, its commands parse, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import keras
import pytest
from conftest import code_in, picture, small_net
from test_reid import draw, small_backbone
from test_split import STORED, serving

import zoo
from zoo.cli.arguments import parser
from zoo.files import sha256
from zoo.reid import embedders

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]}


# The README's own lines run at full size, in test_training.py.
@pytest.mark.parametrize("name", [n for n, path in PAGES.items() if code_in(path, "python") and n != "README.md"])
def test_python_runs_on_small_models_for_one_step(name, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").symlink_to(shapes)
    shutil.copytree(STORED, "bundle")
    for file in ("photo.heic", "new.jpg"):
        picture(0).save(file)
    for number in range(20):
        draw(Path("people", str(number // 4), f"{number}.jpg"), number // 4, number)
    train, val = zoo.data.from_folder(shapes, 32)
    fit = keras.Model.fit
    monkeypatch.setattr(keras.Model, "fit", lambda *a, **k: fit(*a, **k | {"epochs": 1, "steps_per_epoch": 1}))
    monkeypatch.setattr(zoo, "load", lambda *_, **__: small_net(4, train.class_names), raising=False)
    monkeypatch.setattr(embedders, "load", lambda *_, **__: small_backbone())
    model = small_net(1, train.class_names)
    zoo.layers.set_learning(model, statistics=False)
    model.compile("adam", "sparse_categorical_crossentropy")
    names = {"zoo": zoo, "keras": keras, "train": train, "val": val, "data": train, "model": model, "teacher": model}
    names |= {"student": zoo.prune.channels(model, 0.5), "x": keras.Input((8, 8, 64)), "c": 256}
    code = "\n".join(code_in(PAGES[name], "python")).replace("(256, 128)", "(32, 32)")
    if "zoo.split.Client" in code:
        with serving() as url:
            exec(code.replace("http://127.0.0.1:8000", url), names)
    else:
        exec(code, names)
    assert all(Path(file).stat().st_size for file in re.findall(r'zoo\.export\(\w+, "(.+?)"', code))


def test_commands_parse():
    lines = [line for path in PAGES.values() for code in code_in(path, "sh") for line in code.splitlines()]
    commands = [re.sub(r"\bN\b", "1", re.sub(r"[][]", "", line)) for line in lines if line.startswith("zoo ")]
    assert len([parser().parse_args(shlex.split(command, comments=True)[1:]) for command in commands]) > 10


def test_the_plot_is_drawn_from_the_figures_beside_it():
    assert sha256(ROOT / "docs/front.json") in (ROOT / "docs/front.svg").read_text("utf-8")


def test_links_lead_somewhere():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)
