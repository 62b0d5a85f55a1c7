"""The `zoo` command."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr

from zoo.errors import ZooError

from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    # TensorFlow's faster CPU kernels are off by default on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    from . import commands, reid, split

    module = {"reid": reid, "split": split, "serve": split}.get(args.command, commands)
    run = getattr(module, f"run_{getattr(args, 'job', args.command)}")

    try:
        with nullcontext() if args.debug else _library_logs_hidden():
            result, text = run(args)
        print(json.dumps(result, indent=2) if args.json else _printable(text))
    except KeyboardInterrupt:
        print("zoo: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if args.debug:
            raise
        cause = str(error) if isinstance(error, ZooError | OSError) else f"{error!r} (--debug shows where)"
        print("zoo:", _printable(" ".join(cause.splitlines())), file=sys.stderr)
        return 1
    return 0


def _printable(text: str) -> str:
    """Text in which no file name or label can act as a terminal command."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@contextmanager
def _library_logs_hidden() -> Iterator[None]:
    """TensorFlow and LiteRT log straight to descriptor 2. Python's own standard error keeps working."""
    with open(os.dup(2), "w", errors="backslashreplace") as terminal, open(os.devnull, "w") as nothing:
        os.dup2(nothing.fileno(), 2)
        logging.disable(logging.ERROR)
        try:
            with redirect_stderr(terminal), warnings.catch_warnings(action="ignore"):
                yield
        finally:
            logging.disable(logging.NOTSET)
            os.dup2(terminal.fileno(), 2)
