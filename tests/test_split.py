import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
import pytest
import urllib3
from conftest import noise, outputs, python, small_net
from PIL import Image

import zoo
from zoo.cli import main
from zoo.data.photos import Photos
from zoo.layers import LCFCDecoder, LCFCEncoder, Quantizer
from zoo.models.blocks import conv_unit, photo_input
from zoo.models.loading import with_head
from zoo.runtime import top_labels
from zoo.split import Bundle, Client
from zoo.split.compressor import Compressor
from zoo.split.lessons import Lessons
from zoo.split.report import verdict
from zoo.split.search import Setting, choose
from zoo.split.start import start_from_components

LABELS, TOKEN = ["<i>red", "green", "blue"], "a-secret-of-twenty-2"
STORED = Path(__file__).parent / "stored" / "bundle_v1"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A folder with `photos` in three tints, and a model `m.keras` that tells them apart."""
    root, labels = tmp_path_factory.mktemp("split"), np.arange(90) % 3
    images = 0.4 * noise(90) + 150 * np.eye(3)[labels][:, None, None]
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / "photos" / LABELS[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.astype("uint8")).save(root / "photos" / LABELS[label] / f"{index}.png")
    keras.utils.set_random_seed(0)
    model = small_net(1, LABELS)
    zoo.layers.set_learning(model, statistics=False)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=10, verbose=0)
    model.save(root / "m.keras")
    return root


@contextmanager
def serving(*options, **environment):
    """The address of a real server, which must stop cleanly and never import TensorFlow."""
    code = "import sys, zoo.cli; sys.exit(zoo.cli.main(sys.argv[1:]) or 'keras' in sys.modules)"
    command = [sys.executable, "-c", code, "serve", STORED, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            line = server.stderr.readline()
            assert line.startswith("listening on http://127.0.0.1:"), line
            yield line.split()[-1]
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(30) == 0


@pytest.fixture(scope="module")
def url():
    with serving() as address:
        yield address


def test_the_halves_at_every_valid_cut_make_the_whole():
    model, images = small_net(), noise()
    cuts = zoo.split.cuts(model)
    assert [cut.name for cut in cuts][:5] == ["stem", "entry", "entry_bn", "one_add", "two_add"]
    for cut in cuts:
        front, back = zoo.split.halves(model, cut.name)
        assert zoo.cost(front).total_madds == pytest.approx(cut.share * zoo.cost(model).total_madds)
        np.testing.assert_allclose(outputs(back, outputs(front, images)), outputs(model, images), atol=1e-6)
    assert not back.trainable_weights
    assert all(layer.trainable for layer in model.layers)


def test_a_cut_across_a_skip_connection_lists_the_valid_ones_nearby():
    with pytest.raises(zoo.ZooError, match="nearby are entry_bn, one_add, two_add, features"):
        zoo.split.halves(small_net(), "two_expand")


def test_narrowed_halves_compute_what_the_search_measured_and_the_network_stays_frozen(root):
    paths = sorted((root / "photos").glob("*/*.png"))[::10]
    photos, (front, back) = Photos.read(paths, [0] * 9, LABELS, 28), zoo.split.halves(small_net(size=28), "one_add")
    lessons, before = Lessons(front, back, photos), back.get_weights()
    compressor = Compressor(front, back, 24, 2, lessons)
    compressor.learn(lessons, 5, np.random.default_rng(0), compressor.widths, thrift=1)
    (device, server), (codes, answers) = compressor.halves(3), compressor.try_setting(lessons, 3, 8)
    np.testing.assert_allclose(outputs(device, photos.pixels()), codes, atol=1e-3)
    np.testing.assert_allclose(outputs(server, Quantizer(8)(codes)), answers, atol=2e-3)
    assert all(map(np.array_equal, before, back.get_weights()))


@pytest.mark.parametrize(("stride", "size"), [(1, (5, 6)), (2, (6, 6)), (2, (5, 8))])
def test_an_untrained_compressor_restores_features_of_low_rank(stride, size):
    rng = np.random.default_rng(0)
    coarse = rng.uniform(-1, 1, (50, -(-size[0] // stride), -(-size[1] // stride), 3)) @ rng.normal(size=(3, 12))
    features = coarse.repeat(stride, 1).repeat(stride, 2)[:, : size[0], : size[1]].astype("float32")
    encoder, decoder = LCFCEncoder(6, stride, leaky=True), LCFCDecoder(12, stride, size, leaky=True)
    decoder(encoder(features))
    start_from_components(encoder, decoder, np.split(features, 5))
    assert np.square(decoder(encoder(features), training=True) - features).mean() < 0.03 * features.var()


def test_thrift_shortens_the_messages(root):
    paths = sorted((root / "photos").glob("*/*.png"))[::5]
    front, back = zoo.split.halves(keras.saving.load_model(root / "m.keras"), "entry_bn")
    lessons, sizes = Lessons(front, back, Photos.read(paths, [0] * 18, LABELS, 32)), []
    for thrift in (0, 10):
        compressor = Compressor(front, back, 8, 1, lessons)
        compressor.learn(lessons, 60, np.random.default_rng(0), [8], {4: 1}, thrift)
        sizes.append(np.mean([compressor.message_size(code, 4) for code in compressor.try_setting(lessons, 8, 4)[0]]))
    assert sizes[1] < 0.95 * sizes[0]


def test_one_wild_photo_in_each_batch_does_not_undo_the_training(root, monkeypatch):
    paths = sorted((root / "photos").glob("*/*.png"))[::5]
    front, back = zoo.split.halves(keras.saving.load_model(root / "m.keras"), "entry_bn")
    lessons = Lessons(front, back, Photos.read(paths, [0] * 18, LABELS, 32))
    compressor, draw = Compressor(front, back, 4, 2, lessons), lessons.draw

    def error():
        inputs = [lessons.sample(18), *compressor._settings(*np.full((2, 18), 4))]
        return compressor._student.predict_on_batch(inputs)[:, 0].mean()

    def with_a_wild_one(rng):
        features = draw(rng)
        features[0] = 300 * rng.random(features[0].shape)
        return features

    monkeypatch.setattr(lessons, "draw", with_a_wild_one)
    before = error()
    compressor.learn(lessons, 60, np.random.default_rng(0), [4], {4: 1})
    assert error() < before


def test_a_wide_compressor_takes_smaller_steps(root):
    photos = Photos.read(sorted((root / "photos").glob("*/*.png"))[::5], [0] * 18, LABELS, 32)
    (photo, x), moves = photo_input((32, 32)), []
    for width in (128, 512):
        model = with_head(keras.Model(photo, conv_unit(conv_unit(x, "wide", width, 3, 8), "next", 16)), LABELS, "m")
        front, back = zoo.split.halves(model, "wide_bn")
        compressor = Compressor(front, back, 16, 1, lessons := Lessons(front, back, photos))
        kernel = next(weight for weight in compressor.weights if weight.ndim > 1)
        before = kernel.numpy()
        compressor.learn(lessons, 2, np.random.default_rng(0), [16])
        moves.append(np.linalg.norm(kernel.numpy() - before) / np.linalg.norm(before))
    assert 0 < moves[1] < moves[0] / 2


@pytest.mark.parametrize(("budget", "size"), [(0.02, 100), (0.01, 200), (0.006, 300), (0.001, 300)])
def test_the_choice_keeps_half_the_budget_in_reserve_or_else_is_the_shortest_of_the_closest(budget, size):
    losses = {100: 0.009, 200: 0.0049, 300: 0.0042, 900: 0.004}
    settings = [Setting("cut", 2, 8, 3, size, loss, 3 * loss, None, None) for size, loss in losses.items()]
    assert choose(settings, budget).bytes == size


def test_split_writes_a_bundle_that_keeps_the_accuracy_and_resumes_with_what_it_had_trained(root, capfd, monkeypatch):
    output = root / "bundle"
    command = ["split", *map(str, (root / "m.keras", root / "photos", "-o", output)), "--steps", "10", "--json"]
    with monkeypatch.context() as patch:
        patch.delattr(Compressor, "halves")
        assert (main(command), output.exists()) == (1, False)
    monkeypatch.setattr(Compressor, "learn", lambda *_, **__: 1 / 0)
    assert main(command) == 0
    summary = json.loads(capfd.readouterr().out)
    assert summary["budget_met"] and summary["resumed"]
    assert summary["accuracy"] == summary["original_accuracy"] == 1
    assert summary["device_share"] <= 0.5
    assert summary["bytes"] < 100
    assert sorted(os.listdir(output)) == ["bundle.json", "device.tflite", "report.html", "server.tflite"]
    assert verdict(summary) in (output / "report.html").read_text("utf-8")
    assert verdict(summary | {"saves_bytes": False, "fastest_at": []}).count("does not pay") == 2
    assert main(["eval", str(output), str(root / "photos"), "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["accuracy"] > 0.95


def test_32_clients_at_once_get_the_local_answers(url):
    bundle = Bundle(STORED)
    messages = [bundle.encode(image) for image in noise(64)]

    def ask(message):
        with Client(url) as client:
            return client.ask(message, 2)

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(ask, messages)) == [top_labels(LABELS, bundle.answer(m), 2) for m in messages]


def test_bad_messages_get_a_4xx_that_names_the_cause_and_the_server_goes_on(url):
    good = Bundle(STORED).encode(noise()[0])
    for body, status, cause in [
        (good[:-3], 400, "truncated"),
        (b"", 400, "truncated"),
        (good + bytes(9999), 413, "oversized"),
        (iter([good, bytes(9999)]), 413, "oversized"),
        (good[:2] + b"\x02" + good[3:], 400, "version 2"),
        (good[:3] + bytes(8) + good[11:], 400, "another bundle"),
        (good[:-1] + bytes([good[-1] ^ 1]), 400, "damaged"),
        (b"\xff\xd8\xff\xe0", 400, "device half"),
    ]:
        reply = urllib3.request("POST", f"{url}/predict", body=body)
        assert (reply.status, cause in reply.json()["error"]) == (status, True)
    assert urllib3.request("POST", f"{url}/predict?top=0", body=good).status == 400
    assert urllib3.request("POST", f"{url}/predict", body=good).status == 200
    assert urllib3.request("GET", f"{url}/health").json() == {"status": "ok"}


def test_a_device_needs_only_its_half_and_its_token_and_no_tensorflow(root, tmp_path):
    shutil.copytree(STORED, tmp_path / "b", ignore=shutil.ignore_patterns("server.tflite"))
    code = "import sys, zoo.cli; sys.exit(zoo.cli.main(sys.argv[1:]) or 'keras' in sys.modules)"
    with serving(ZOO_TOKEN=TOKEN) as url:
        arguments = "predict", tmp_path / "b", root / "photos/green/1.png", "--server", url, "--json"
        (result,) = json.loads(python(code, *arguments, ZOO_TOKEN=TOKEN))
        for token in (None, TOKEN + "x"):
            with Client(url, token) as client, pytest.raises(zoo.ZooError, match="token is missing or wrong"):
                client.ask(b"")
    assert result["top"][0]["label"] == "green"
    assert 19 < result["bytes_sent"] < 100


def test_mistakes_get_one_line_that_names_the_cause(root, tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ZOO_TOKEN", raising=False)
    for name in ("b", "mixed", "later"):
        shutil.copytree(STORED, name)
    for name in ("photos", "m.keras"):
        Path(name).symlink_to(root / name)
    shutil.copy("b/device.tflite", "mixed/server.tflite")
    Path("later/bundle.json").write_text('{"format": 2}')
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        busy, down = (each.getsockname()[1] for each in (silent, closed))
        for command, cause in {
            f"predict b photos --server http://127.0.0.1:{down}": "Connection refused",
            f"predict b photos --server http://127.0.0.1:{busy} --timeout 0.2": "did not answer in 0.2 seconds",
            f"predict m.keras photos --server http://127.0.0.1:{down}": "needs a bundle",
            f"serve b --port {busy}": "in use",
            f"serve b --host 0.0.0.0 --port {busy}": "ZOO_TOKEN",
            "serve mixed": "another bundle",
            "serve later": "upgrade",
            "serve photos": "not a bundle",
            "split m.keras photos -o b": "exists",
            "split m.keras photos -o new --cut one_expand": "valid cuts nearby",
            "split m.keras photos -o new --device-share 0.01": "no cut",
        }.items():
            assert main(command.split()) == 1
            (line,) = capfd.readouterr().err.splitlines()
            assert cause in line
    assert not Path("new").exists()
