"""The whole of `zoo reid train`: from a folder of people to a verified file and a Keras model."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.errors import ZooError
from zoo.files import check_export_path, check_writable, replacing
from zoo.models.registry import PRESETS
from zoo.resuming import run_id, workspace
from zoo.runtime import open_keras, open_runner

from .people import split_people
from .vectors import score_people

if TYPE_CHECKING:
    import keras

    from .batches import IdentityBatches


def train_embedder(
    folder: Path, output: Path, *, model: str, size: tuple[int, int] | None, epochs: int, rate: float | None, seed: int
) -> dict[str, Any]:
    """Returns the figures of the run. No earlier output is replaced until both new ones are ready."""
    check_export_path(output, int8=False)
    saved, checkpoint = output.with_suffix(".keras"), output.with_suffix(".checkpoint")
    for path in (saved, checkpoint):
        check_writable(path)
    people, queries, gallery = split_people(folder, seed)
    if not set(queries.identities) & set((gallery or queries).identities):
        raise ZooError(f"no query of {folder} has a match in its gallery")

    import keras

    from zoo.exporting import export

    from .batches import IdentityBatches
    from .embedders import embedder
    from .training import RATE, trainer

    keras.utils.set_random_seed(seed)
    network = embedder(model, input_size=size) if model in PRESETS else open_keras(model, size and size[0])
    train = IdentityBatches(people, network.input_shape[1:3], seed)
    rate = RATE if rate is None else rate
    with workspace(output, saved, checkpoint):
        resumed = _fit(trainer(network, train, epochs, rate), train, epochs, checkpoint, (epochs, rate, seed))
        with replacing(saved) as saved_draft, replacing(output) as draft:
            network.save(saved_draft)
            exported = export(network, draft, verbose=False)
            scores = score_people(open_runner(draft), queries, gallery)
        checkpoint.unlink()
    return {
        "output": str(output),
        "keras": str(saved),
        "bytes": exported.bytes,
        "train_photos": len(people),
        "train_people": len(train.identities),
        "resumed_after_epoch": resumed,
        **asdict(scores),
    }


def _fit(model: "keras.Model", train: "IdentityBatches", epochs: int, checkpoint: Path, settings: object) -> int:
    """Train the epochs that a checkpoint of the same run leaves. Returns how many it had done."""
    import keras

    from zoo.training.checkpoints import read_notes, restore_checkpoint, save_checkpoint

    arrays = *model.get_weights(), train.photos.sketches, train.photos.labels
    run = run_id((train.identities, train.photos.size, settings), arrays)
    model.optimizer.build(model.trainable_variables)
    state, done = [*model.weights, *model.optimizer.variables], 0
    if checkpoint.exists() and read_notes(checkpoint).get("run") == run:
        train.epoch = done = restore_checkpoint(checkpoint, state)["epochs"]

    def save(epoch: int, logs: dict[str, float]) -> None:
        if not logs["loss"] < float("inf"):
            raise ZooError(f"training diverged in epoch {epoch + 1}: try a lower --rate")
        save_checkpoint(checkpoint, state, {"run": run, "epochs": epoch + 1})
        print(f"epoch {epoch + 1}/{epochs}: loss {logs['loss']:.3f}", file=sys.stderr)

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=save)]
    model.fit(train, initial_epoch=done, epochs=epochs, shuffle=False, callbacks=callbacks, verbose=0)
    return done
