"""Train the ImageNet weights of a grouped model by distilling its dense teacher.

    python -m recipes.distil_imagenet mobilenetv2_flgc_g4 PHOTOS... --work FOLDER

PHOTOS are folders of ImageNet training photos, or of any others; labels are not used. The run keeps
its state in FOLDER and goes on from there when started again. It ends by writing FOLDER/student.keras,
which `recipes.publish` turns into packaged weights.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
from PIL import Image

from zoo.files import replacing
from zoo.models.loading import load
from zoo.training.distillation import Distiller
from zoo.training.inheritance import inherit

BATCH = 32
FULL_SIZE, CROP_SIZE = 224, 128


def crops(paths: list[Path], size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless batches of random crops. Small crops cover less, so things keep nearly their usual size."""
    least, most = (0.5, 0.95) if size < FULL_SIZE else (0.7, 1.0)
    while True:
        order = rng.permutation(len(paths))
        for start in range(0, len(order) - BATCH + 1, BATCH):
            batch = []
            for index in order[start : start + BATCH]:
                image = Image.open(paths[index]).convert("RGB")
                side = min(image.size) * rng.uniform(least, most)
                extent = np.minimum(side * np.exp(np.array([1, -1]) * rng.uniform(-0.12, 0.12)), image.size)
                corner = rng.uniform(0, image.size - extent)
                box = (*corner, *np.minimum(corner + extent, image.size))
                crop = np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, box))
                batch.append(crop[:, ::-1] if rng.random() < 0.5 else crop)
            yield np.stack(batch)


def agreement(student: keras.Model, photos: np.ndarray, expected: np.ndarray) -> dict[str, float]:
    """How closely the student follows the teacher's probabilities."""
    got = student.predict(photos, batch_size=8, verbose=0)
    divergence = np.sum(expected * (np.log(expected + 1e-12) - np.log(got + 1e-12)), axis=1).mean()
    return {"agreement": float(np.mean(got.argmax(1) == expected.argmax(1))), "divergence": float(divergence)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--teacher", default="mobilenetv2")
    parser.add_argument("--steps", type=int, default=19_000)
    parser.add_argument("--full-size-share", type=float, default=0.184, help="the last steps, which run at 224 px")
    parser.add_argument("--rate", type=float, default=0.02)
    parser.add_argument("--reuse", type=int, default=4)
    parser.add_argument("--check-every", type=int, default=2000)
    parser.add_argument("--set-aside", type=int, default=512, help="photos kept out of training, to draw the curve")
    args = parser.parse_args()

    paths = sorted(p for folder in args.photos for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]
    aside, paths = paths[: args.set_aside], paths[args.set_aside :]
    if len(paths) < BATCH:
        parser.error(f"expected at least {args.set_aside + BATCH} JPEG photos")
    held = np.array([Image.open(path).convert("RGB").resize((FULL_SIZE, FULL_SIZE)) for path in aside])
    source = crops(paths, FULL_SIZE, np.random.default_rng(1))
    sample = np.concatenate([next(source) for _ in range(min(4, len(paths) // BATCH))])

    teacher = load(args.teacher)
    start, checkpoint = args.work / "start.keras", args.work / "checkpoint.npz"
    if not start.exists():
        student = load(args.model, weights=None)
        print(f"the groups keep {inherit(student, teacher, sample[:64]):.1%} of the kernels' effect", flush=True)
        with replacing(start) as draft:
            student.save(draft)
    student = keras.saving.load_model(start)
    run = Distiller(student, teacher, args.steps, args.rate, args.reuse)
    if checkpoint.exists():
        run.restore(checkpoint)
    settings = {name: getattr(args, name) for name in ("teacher", "steps", "full_size_share", "rate", "reuse")}
    (args.work / "settings.json").write_text(json.dumps(settings))
    expected = teacher.predict(held, batch_size=8, verbose=0)

    began, losses = time.monotonic(), []
    for size, until in ((CROP_SIZE, round(args.steps * (1 - args.full_size_share))), (FULL_SIZE, args.steps)):
        for loss in run.train(crops(paths, size, np.random.default_rng(run.step)), until):
            losses.append(loss)
            if run.step % 100 == 0:
                speed = len(losses) * BATCH / (time.monotonic() - began)
                print(f"step {run.step}: loss {np.mean(losses):.3f}, {speed:.0f} photos a second", flush=True)
                began, losses = time.monotonic(), []
            if run.step % 500 == 0:
                run.save(checkpoint)
            if run.step % args.check_every == 0 or run.step == args.steps:
                run.write_back(sample)
                with replacing(args.work / "student.keras") as draft:
                    student.save(draft)
                run.save(checkpoint)
                point = json.dumps({"step": run.step, "size": size} | agreement(student, held, expected))
                print(point, flush=True)
                with (args.work / "curve.jsonl").open("a") as curve:
                    print(point, file=curve)


if __name__ == "__main__":
    main()
