"""Files written by each released format version. They must open for ever."""

from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import noise, outputs

from zoo.layers import FLGC, labels_of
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


def test_a_layer_from_a_later_release_asks_for_an_upgrade():
    with pytest.raises(ValueError, match="upgrade"):
        FLGC.from_config(FLGC(8).get_config() | {"format": 2})
