"""A camera or a video file with the class name and the frame rate drawn on it."""

import os
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from zoo.data.images import resize
from zoo.errors import ZooError
from zoo.evaluation import class_labels
from zoo.files import replacing
from zoo.runtime import Runner, photo_size

_STOP_KEYS = (ord("q"), 27)


def watch(runner: Runner, source: int | Path, output: Path | None = None) -> dict[str, Any]:
    """Show the annotated frames in a window, or write them to an `.mp4` file, until they end or the user stops."""
    try:
        import cv2
    except ImportError as error:
        raise ZooError(f"the camera needs OpenCV ({error}): pip install opencv-python") from error
    if output and output.suffix.lower() != ".mp4":
        raise ZooError(f"expected an output that ends in .mp4, received {output}")
    if isinstance(source, Path) and not source.is_file():
        raise ZooError(f"there is no video file {source}")
    if isinstance(source, Path) and output and output.exists() and output.samefile(source):
        raise ZooError(f"{output} is the video to read: write to another file")
    if not output and sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise ZooError("there is no screen to show the picture on: write it to a file with -o out.mp4")

    seen: Counter[str] = Counter()
    with ExitStack() as stack:
        capture = cv2.VideoCapture(source if isinstance(source, int) else str(source.absolute()))
        stack.callback(capture.release)
        draft = stack.enter_context(replacing(output)) if output else None
        writer, start = None, time.perf_counter()
        with suppress(KeyboardInterrupt):  # the way to end a recording, which is kept
            for label, frame in _annotated(runner, _frames(capture)):
                seen[label] += 1
                if draft is None:
                    cv2.imshow("zoo (q to stop)", frame)
                    if cv2.waitKey(1) in _STOP_KEYS:
                        break
                    continue
                if writer is None:
                    rate = capture.get(cv2.CAP_PROP_FPS) or 25
                    writer = cv2.VideoWriter(str(draft), cv2.VideoWriter.fourcc(*"mp4v"), rate, frame.shape[1::-1])
                    stack.callback(writer.release)
                writer.write(frame)
        if not seen:
            raise ZooError(f"there is no camera {source}" if isinstance(source, int) else f"{source} is not a video")
        speed = seen.total() / (time.perf_counter() - start)
    return {"frames": seen.total(), "frames_per_second": speed, "labels": dict(seen.most_common())}


def _frames(capture: Any) -> Iterator[np.ndarray]:
    while (frame := capture.read()[1]) is not None:
        yield frame


def _annotated(runner: Runner, frames: Iterator[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Each BGR frame's label, and the frame with that in its top left corner."""
    labels, times = class_labels(runner), deque([time.perf_counter()], maxlen=20)
    for frame in frames:
        scores = runner(resize(frame[:, :, ::-1], photo_size(runner))[None])[0]
        times.append(time.perf_counter())
        label, image = labels[scores.argmax()], Image.fromarray(frame)
        text = f"{label} {scores.max():.0%}\n{(len(times) - 1) / (times[-1] - times[0]):.0f} frames/s"
        style: dict[str, Any] = {"font_size": max(12, image.height // 18), "stroke_width": 2, "stroke_fill": "black"}
        ImageDraw.Draw(image).text((8, 4), text, "white", **style)
        yield label, np.asarray(image)
