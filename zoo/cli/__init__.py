"""The `zoo` command."""

import importlib
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr

from zoo.errors import SkippedPhoto, ZooError

from .arguments import parser
from .text import printable

_MODULES = {"list": "listing", "reid": "reid", "split": "split", "serve": "split"}


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    # TensorFlow's faster CPU kernels are off by default on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    try:
        module = importlib.import_module(f".{_MODULES.get(args.command, 'commands')}", __name__)
        run = getattr(module, f"run_{getattr(args, 'job', args.command)}")
        with nullcontext() if args.debug else _library_logs_hidden(), _skipped_photos_named(args.debug) as skipped:
            result, text = run(args)
        print(json.dumps(result, indent=2) if args.json else "\n".join(map(printable, text.split("\n"))))
    except KeyboardInterrupt:
        print("zoo: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if args.debug:
            raise
        _tell(_cause(error))
        return 1
    return int(args.answers_each_photo and bool(skipped))


def _cause(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"this needs {error.name}, which is not installed: a light install only runs .tflite files"
    return str(error) if isinstance(error, ZooError | OSError) else f"{error!r} (--debug shows where)"


def _tell(message: object) -> None:
    print("zoo:", printable(str(message)), file=sys.stderr)


@contextmanager
def _skipped_photos_named(other_warnings: bool) -> Iterator[list[object]]:
    skipped: list[object] = []

    def show(message: object, category: type, *_: object) -> None:
        _tell(message)
        skipped.extend([message] * (category is SkippedPhoto))

    with warnings.catch_warnings(action="default" if other_warnings else "ignore"):
        warnings.simplefilter("always", SkippedPhoto)
        warnings.showwarning = show  # type: ignore[assignment]
        yield skipped


@contextmanager
def _library_logs_hidden() -> Iterator[None]:
    """TensorFlow and LiteRT log straight to descriptor 2. Python's own standard error keeps working."""
    with open(os.dup(2), "w", errors="backslashreplace") as terminal, open(os.devnull, "w") as nothing:
        os.dup2(nothing.fileno(), 2)
        logging.disable(logging.ERROR)
        try:
            with redirect_stderr(terminal):
                yield
        finally:
            logging.disable(logging.NOTSET)
            os.dup2(terminal.fileno(), 2)
