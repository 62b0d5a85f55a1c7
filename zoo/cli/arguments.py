"""The arguments of each command."""

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from zoo.compression import TOOLS
from zoo.models.registry import DEFAULT_MODEL

_BUILDABLE = "a zoo name or a .keras file"
_RUNNABLE = "a zoo name, or a .keras, .tflite or .onnx file"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"expected at least {least}, received {text}")
        return int(text)

    return integer


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, received {text}")
    return int(text)


def _height_and_width(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d+)x(\d+)", text)):
        raise argparse.ArgumentTypeError(f"expected a height and a width, such as 256x128, received {text}")
    return int(sides[1]), int(sides[2])


def _command(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    sub = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    sub.add_argument("--json", action="store_true", help="print the result as JSON")
    sub.add_argument("--debug", action="store_true", help="show tracebacks and the libraries' logs")
    sub.set_defaults(answers_each_photo=name in ("predict", "search"))
    return sub


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="zoo", description="Small, fast image models for phones.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    command = partial(_command, commands)

    sub = command("demo", "train, export, verify and time a model on made-up photos")
    sub.add_argument("-o", "--output", type=Path, default=Path("zoo-demo"), help="a folder (default: %(default)s)")

    command("list", "list the models and their weights")

    sub = command("train", "train a classifier on a folder of photos and export it")
    sub.add_argument("photos", type=Path, help="a folder with one subfolder for each class")
    sub.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a .tflite or .onnx file; a .keras and an .html go beside it",
    )
    sub.add_argument("--model", default=DEFAULT_MODEL, help=f"{_BUILDABLE} to start from (default: %(default)s)")
    sub.add_argument("--int8", action="store_true", help="quantise the file, calibrated on the training photos")
    sub.add_argument("--size", type=_at_least(32), help="the side of a zoo model's input, in pixels")
    sub.add_argument("--epochs", type=_at_least(0), help="of fine-tuning; 0 trains the head alone (default: by size)")
    sub.add_argument("--seed", type=_at_least(0), default=0, help="for the split and the training (default: 0)")

    sub = command("compress", "make a trained classifier faster, and win its accuracy back")
    sub.add_argument("model", help=_BUILDABLE)
    sub.add_argument("photos", type=Path, help="a folder with one subfolder for each of the model's classes")
    sub.add_argument("-o", "--output", type=Path, required=True, help="a .tflite; a .keras and an .html go beside it")
    sub.add_argument("--speedup", type=float, default=2.0, help="how many times as fast (default: %(default)s)")
    sub.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS, help="what may change (default: all)")
    sub.add_argument("--steps", type=_at_least(1), help="for each candidate; the best gets 10x more (default: by size)")
    sub.add_argument("--seed", type=_at_least(0), default=0, help="as given to zoo train, for one split (default: 0)")

    sub = command("predict", "name what is in photos")
    sub.add_argument("model", help=f"{_RUNNABLE}, or a bundle")
    sub.add_argument("images", nargs="+", type=Path, help="photos, or folders of them")
    sub.add_argument("--top", type=_at_least(1), default=5, help="labels for each photo (default: %(default)s)")
    sub.add_argument("--server", metavar="URL", help="where `zoo serve` runs the bundle's other half")
    sub.add_argument("--timeout", type=float, default=10, help="seconds to wait for the server (default: %(default)s)")

    sub = command("eval", "measure accuracy on a folder of photos")
    sub.add_argument("model", help=f"{_RUNNABLE}, or a bundle")
    sub.add_argument("photos", type=Path, help="a folder with one subfolder for each class")

    sub = command("export", "write a model as a verified .tflite or .onnx file")
    sub.add_argument("model", help=_BUILDABLE)
    sub.add_argument("-o", "--output", type=Path, required=True, help="a .tflite or .onnx file")
    sub.add_argument("--int8", type=Path, metavar="PHOTOS", help="quantise the file, calibrated on these photos")

    sub = command("bench", "time models in LiteRT, turn about, against the first")
    sub.add_argument("models", nargs="+", help="zoo names, or .keras or .tflite files")
    sub.add_argument("--rounds", type=_at_least(1), default=50, help="turns for each model (default: %(default)s)")
    sub.add_argument("--threads", type=_at_least(1), default=1, help="(default: %(default)s)")

    sub = command("inspect", "show a model's cost and sparsity by layer, and draw what it learned")
    sub.add_argument("model", help=_BUILDABLE)
    sub.add_argument("-o", "--output", type=Path, help="a folder for pictures of the first kernels and the groups")
    sub.add_argument("--photo", type=Path, help="with -o, also draw the first feature maps of this photo")

    sub = command("camera", "draw the class name and frame rate on a camera's picture or a video")
    sub.add_argument("model", help=_RUNNABLE)
    sub.add_argument("--source", default="0", help="a camera's number or a video file (default: %(default)s)")
    sub.add_argument("-o", "--output", type=Path, help="write an .mp4 file in place of showing a window")

    _add_split(command)
    _add_reid(commands.add_parser("reid", help="find the same person again: train, eval, index, search"))
    return top


def _add_split(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    sub = command("split", "cut a classifier into a device half and a server half, with few bytes between them")
    sub.add_argument("model", help=_BUILDABLE)
    sub.add_argument("photos", type=Path, help="a folder with one subfolder for each of the model's classes")
    sub.add_argument("-o", "--output", type=Path, required=True, help="a new folder, for the bundle")
    sub.add_argument("--budget", type=float, default=1.0, help="points of accuracy to lose at most (default: 1)")
    sub.add_argument("--device-share", type=float, default=0.5, help="of the multiply-adds, at most (default: 0.5)")
    sub.add_argument("--slowdown", type=float, default=20.0, help="of the device against this machine (default: 20)")
    sub.add_argument("--cut", metavar="LAYER", help="the last layer on the device (default: searched)")
    sub.add_argument("--steps", type=_at_least(1), default=100, help="for each trial (default: %(default)s)")
    sub.add_argument("--seed", type=_at_least(0), default=0, help="as given to zoo train, for one split (default: 0)")

    sub = command("serve", "run the server half of a bundle over HTTP")
    sub.add_argument("bundle", type=Path)
    sub.add_argument("--host", default="127.0.0.1", help="any but loopback needs ZOO_TOKEN (default: %(default)s)")
    sub.add_argument("--port", type=_port, default=8000, help="0 takes a free one (default: %(default)s)")


def _add_reid(reid: argparse.ArgumentParser) -> None:
    command = partial(_command, reid.add_subparsers(dest="job", required=True, metavar="COMMAND"))
    people = "the Market-1501 layout, or one subfolder for each person"
    embedder = "a zoo name, or a .keras, .tflite or .onnx file"

    sub = command("train", "train an embedder on photos of people and export it")
    sub.add_argument("photos", type=Path, help=people)
    sub.add_argument("-o", "--output", type=Path, required=True, help="a .tflite or .onnx; a .keras goes beside it")
    sub.add_argument("--model", default="mobilenetv2", help="a zoo name or a .keras embedder (default: %(default)s)")
    sub.add_argument(
        "--size", type=_height_and_width, help="of a zoo model's input (default: 256x128, or a reid_ model's)"
    )
    sub.add_argument("--epochs", type=_at_least(1), default=30, help="(default: %(default)s)")
    sub.add_argument("--rate", type=float, help="the highest learning rate (default: 0.00035)")
    sub.add_argument("--seed", type=_at_least(0), default=0, help="for the split and the training (default: 0)")

    sub = command("eval", "measure rank-1, 5 and 10 and mAP")
    sub.add_argument("model", help=embedder)
    sub.add_argument("photos", type=Path, help=people)

    sub = command("index", "start a gallery file, or add photos to one")
    sub.add_argument("model", help=embedder)
    sub.add_argument("photos", type=Path, help="one subfolder for each person, or files with Market-1501's names")
    sub.add_argument("-o", "--output", type=Path, required=True, help="the gallery file")
    sub.add_argument("--drop-missing", action="store_true", help="forget the photos whose files are gone")

    sub = command("search", "find the people in photos in a gallery")
    sub.add_argument("model", help="the embedder that made the gallery")
    sub.add_argument("gallery", type=Path)
    sub.add_argument("images", nargs="+", type=Path, help="photos, or folders of them")
    sub.add_argument("--top", type=_at_least(1), default=5, help="matches for each photo (default: %(default)s)")
    sub.add_argument("--threshold", type=float, help="the score to pass, from -1 to 1 (default: the gallery's own)")
    sub.add_argument("--sheet", type=Path, metavar="FILE.html", help="also write a contact sheet")
