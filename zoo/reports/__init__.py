"""The templates of the HTML reports, and what fills them in. A report is one file, with nothing to download."""

import base64
import io
import math
from collections.abc import Callable
from typing import Any

import jinja2
import numpy as np
from PIL import Image


def render(template: str, summary: dict[str, Any], **values: Any) -> str:
    """The page, with every value escaped."""
    loader = jinja2.PackageLoader("zoo.reports", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(template).render(summary | values, percent="{:.1%}".format)


def accuracy_axis(accuracies: list[float], height: int) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    """For a plot that shows all the `accuracies`: from an accuracy to its y, and the ticks."""
    least, most = 100 * min(accuracies), 100 * max(accuracies)
    step = math.ceil((most - least + 1) / 5)
    low, high = math.floor(least / step - 0.1) * step, math.ceil(most / step + 0.1) * step

    def y(accuracy: float) -> float:
        return round(height * (high - 100 * accuracy) / (high - low), 1)

    return y, [(y(points / 100), f"{points}%") for points in range(max(0, low), min(100, high) + 1, step)]


def inline_image(pixels: np.ndarray) -> str:
    """The `src` of an image that the page itself holds."""
    jpeg = io.BytesIO()
    Image.fromarray(pixels).save(jpeg, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
