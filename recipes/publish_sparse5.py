"""Package the weights of a finished `recipes.sparse5` run, and write their card beside its control's figures.

python -m recipes.publish_sparse5 CIFAR10 --work FOLDER --control FOLDER
"""

import argparse
import tempfile
from pathlib import Path

import keras

import zoo
import zoo_weights
from zoo.benchmark import benchmark
from zoo.evaluation import evaluate
from zoo.inspection import layer_table
from zoo.runtime import open_runner

from .cards import pack, read_curve, write_card
from .cifar import LICENCE, SET_ASIDE, read_part
from .sparse5 import NAME, widths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--control", type=Path, required=True, help="the folder of the run with --l1-only")
    args = parser.parse_args()

    epochs = read_curve(args.work)[-1]["of"]
    if any(read_curve(folder)[-1]["epoch"] != epochs for folder in (args.work, args.control)):
        parser.error(f"both runs must have finished {epochs} epochs")
    control, sparse = (keras.saving.load_model(f / f"epoch_{epochs:03}.keras") for f in (args.control, args.work))
    packed = pack(sparse, NAME)
    photos = read_part(args.cifar10 / "test", zoo_weights.labels("cifar10"), sparse.input_shape[1])
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [zoo.export(model, Path(folder, f"{i}.tflite")).path for i, model in enumerate((control, sparse))]
        for model, path, timing in zip((control, sparse), paths, benchmark(paths, 500), strict=True):
            layers = layer_table(model)
            zeros = sum(row["zeros"] * row["params"] for row in layers) / sum(row["params"] for row in layers)
            rows.append({
                "top1": round(100 * evaluate(open_runner(path), photos).accuracy, 2),
                "kernel_weights": zoo.cost(model).params,
                "percent_cut_out": round(100 - 100 * zoo.cost(model).params / zoo.cost(control).params, 1),
                "percent_zero": round(100 * zeros, 1),
                "speedup": round(timing.speedup, 2),
            })  # fmt: skip
            print(timing)
    write_card(
        NAME,
        packed,
        options={"widths": widths(sparse)},
        data=f"CIFAR-10 (Krizhevsky, 2009): its training images less {SET_ASIDE:,}, enlarged to 64 px",
        training=f"{epochs} epochs, cut as it trained",
        recipe=f"python -m recipes.sparse5 CIFAR10 --work FOLDER --epochs {epochs}",
        teacher=None,
        licence=LICENCE,
        measured={"on": f"{len(photos):,} CIFAR-10 test images, float32 TFLite files", **rows[1], "l1_only": rows[0]},
    )


if __name__ == "__main__":
    main()
