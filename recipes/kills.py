"""Kill the four long commands at random moments, and check that nothing is lost or half written.

    python -m recipes.kills [KILLS_OF_EACH]

Each runs once to its end, on drawn shapes. It is then killed again and again, and at last left to finish.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from zoo.data.shapes import draw_shapes
from zoo.reid import gallery_file
from zoo.runtime import TFLiteRunner
from zoo.split import Bundle

# The first run, and the run that is killed.
COMMANDS = [
    ("train photos -o m.tflite --size 48 --epochs 4",) * 2,
    ("compress m.keras photos -o s.tflite --tools size --steps 12",) * 2,
    tuple(f"split m.keras photos -o {name} --steps 4 --device-share 0.6" for name in ("first", "bundle")),
    tuple(f"reid index people.tflite {name} -o g.gallery" for name in ("photos", "more")),
]


def run(command: str, limit: float | None = None) -> bool:
    """Whether it was killed, with all its processes, after `limit` seconds."""
    arguments = [sys.executable, "-m", "zoo", *command.split()]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            if process.wait(limit):
                raise SystemExit(f"zoo {command} failed")
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return True
    return False


def check_whole(path: Path) -> None:
    if path.suffix == ".tflite":
        whole = bool(TFLiteRunner(path).shape)
    elif path.suffix in (".keras", ".checkpoint"):
        whole = zipfile.ZipFile(path).testzip() is None
    elif path.suffix == ".html":
        whole = path.read_text("utf-8").rstrip().endswith("</html>")
    elif path.suffix == ".gallery":
        whole = len(gallery_file.read(path).vectors) > 0
    else:
        whole = bool(Bundle(path)(np.zeros((1, 48, 48, 3))).any())
    if not whole:
        raise SystemExit(f"{path} is not whole")


def outputs() -> set[Path]:
    names = (name for name in os.listdir() if name not in ("photos", "more"))
    return {Path(name) for name in names if not name.startswith(".") and not name.endswith(".zoo-resume")}


def main(kills: str = "5") -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        draw_shapes(Path("photos"), 70)
        draw_shapes(Path("more"), 200, seed=1)
        run("export reid_mobilenetv2 -o people.tflite")
        for first, again in COMMANDS:
            start = time.monotonic()
            run(first)
            seconds, before = time.monotonic() - start, outputs()
            moments: list[float] = []
            while len(moments) < int(kills):
                moment = rng.uniform(0, seconds)
                if run(again, moment):
                    moments.append(round(moment, 1))
                elif Path("bundle").exists() and "split" in again:
                    Path("bundle").rename(f"bundle_{time.monotonic_ns()}")
                for path in before | outputs():
                    check_whole(path)
            if not (Path("bundle").exists() and "split" in again):
                run(again)
            if litter := set(map(Path, os.listdir())) - outputs() - {Path("photos"), Path("more")}:
                raise SystemExit(f"zoo {again} left {litter}")
            print(f"zoo {again}: takes {seconds:.0f} s, and is whole after kills at {moments}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
