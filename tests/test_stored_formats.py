"""Files written by each released format version. They must open for ever."""

from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import noise, outputs

from zoo.layers import FLGC, labels_of
from zoo.reid import gallery_file
from zoo.reid.vectors import fingerprint
from zoo.split import Bundle
from zoo.training.checkpoints import restore_checkpoint

STORED = Path(__file__).parent / "stored"


def test_model_v1():
    model = keras.saving.load_model(STORED / "model_v1.keras")
    assert labels_of(model) == ["1", "10", "é"]
    np.testing.assert_allclose(outputs(model, noise(size=2)), np.load(STORED / "model_v1_output.npy"), atol=1e-6)


def test_checkpoint_v1():
    variables = [keras.Variable([0.0, 0.0]), keras.Variable(0)]
    assert restore_checkpoint(STORED / "checkpoint_v1.npz", variables)["step"] == 3
    assert [variable.numpy().tolist() for variable in variables] == [[1, 2], 7]


def test_gallery_v1():
    stored = gallery_file.read(STORED / "gallery_v1")
    assert (stored.model, stored.threshold, stored.vectors.tolist()) == ("m.tflite", 0.5, [[0, 0, 1], [0, 1, 0]])
    assert [stored.entry(row)[:2] for row in (0, 1)] == [("Zoë/0.jpg", "Zoë"), ("x.jpg", "")]


def test_the_images_that_identify_a_gallerys_model_are_as_released():
    class Corner:
        shape, labels = (32, 16, 3), None

        def __call__(self, images):
            return images[:, -1, -1] / np.linalg.norm(images[:, -1, -1], axis=1, keepdims=True)

    np.testing.assert_allclose(fingerprint(Corner()), [[0.7154, 0.5811, 0.388], [0.8145, 0.5406, 0.2105]], atol=1e-4)


def test_bundle_v1_and_its_message():
    bundle = Bundle(STORED / "bundle_v1")
    stored, fresh = (
        bundle.answer((STORED / "message_v1.bin").read_bytes()),
        bundle(np.tile([40, 190, 40], (1, 32, 32, 1))),
    )
    assert bundle.labels[stored.argmax()] == bundle.labels[fresh.argmax()] == "green"


def test_a_layer_from_a_later_release_asks_for_an_upgrade():
    with pytest.raises(ValueError, match="upgrade"):
        FLGC.from_config(FLGC(8).get_config() | {"format": 2})
