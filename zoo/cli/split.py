"""The commands of split inference."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from zoo.runtime import top_labels
from zoo.split import Bundle
from zoo.split.job import make_bundle
from zoo.split.report import verdict

from .text import Result


def run_split(args: Namespace) -> Result:
    options = {name: getattr(args, name) for name in ("budget", "device_share", "slowdown", "cut", "steps", "seed")}
    summary = make_bundle(args.model, args.photos, args.output, **options)
    return summary, (
        f"{summary['output']}: verified, cut after {summary['cut']}, {summary['device_share']:.0%} of the work "
        f"on the device\n{summary['bytes']:,.0f} bytes a photo, accuracy {summary['accuracy']:.1%} against "
        f"{summary['original_accuracy']:.1%} on {summary['val_photos']} validation photos\n"
        f"{verdict(summary)}\nreport: {summary['report']}"
    )


def run_serve(args: Namespace) -> Result:
    from zoo.split.server import serve

    serve(Bundle(args.bundle), args.host, args.port, os.environ.get("ZOO_TOKEN"))
    return {"stopped": True}, "stopped"


@contextmanager
def predictor(bundle: Bundle, args: Namespace) -> Iterator[Callable[[np.ndarray], dict[str, Any]]]:
    """From a photo to its entry in `zoo predict`. Without a server, both halves run here."""
    from zoo.split.client import Client

    with Client(args.server, os.environ.get("ZOO_TOKEN"), args.timeout) if args.server else nullcontext() as client:

        def predict(pixels: np.ndarray) -> dict[str, Any]:
            message = bundle.encode(pixels)
            if client:
                top = client.ask(message, args.top)
            else:
                top = top_labels(bundle.labels or [], bundle.answer(message), args.top)
            return {"top": top, "bytes_sent": len(message)}

        yield predict
