import itertools

import keras
import numpy as np
import pytest
from conftest import outputs, small_net

from recipes import from_scratch, runs
from recipes.cards import finished_run, read_curve, start_run
from zoo.graph.lowering import Lowering


def test_a_run_from_scratch_learns_resumes_and_needs_no_gather(tmp_path, monkeypatch):
    monkeypatch.setattr(from_scratch.zoo, "load", lambda *_, **__: small_net())
    monkeypatch.setattr(runs, "SAVE_EVERY", 20)
    labels = np.arange(24) % 3
    images = np.random.default_rng(0).uniform(0, 100, (24, 32, 32, 3)) + 150 * np.eye(3)[labels][:, None, None]
    starts = []

    def batches(start):
        starts.append(start)
        yield from itertools.repeat((images, np.eye(3)[labels]), 30 if start == 6 else 60)
        raise KeyboardInterrupt

    run = runs.Run(tmp_path, 60, 0.01, {0.5: 16, 1.0: 32}, batches, (images, labels))
    start_run(tmp_path, recipe="this")
    with pytest.raises(KeyboardInterrupt):
        from_scratch.train_from_scratch("small", run)
    with pytest.raises(SystemExit, match="not finished"):
        finished_run(tmp_path)
    with pytest.raises(SystemExit, match="another run"):
        start_run(tmp_path, recipe="that")
    from_scratch.train_from_scratch("small", run)

    model, _ = finished_run(tmp_path)
    assert (starts[-1], read_curve(tmp_path)[-1]["step"]) == (20, 60)
    assert not [layer for layer in Lowering(model).model.layers if layer.name.endswith("_gather")]
    assert (keras.ops.argmax(model(images, training=True), axis=1) == labels).numpy().all()
    assert np.isfinite(outputs(model, images)).all()
