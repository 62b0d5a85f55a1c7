"""Filling in a report's template."""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from PIL import Image


def render(template: str, summary: dict[str, Any], **values: Any) -> str:
    """The page, with every value escaped."""
    loader = jinja2.PackageLoader("zoo.reports", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(template).render(summary | values, percent="{:.1%}".format)


def inline_image(pixels: np.ndarray) -> str:
    """The `src` of an image that the page itself holds."""
    jpeg = io.BytesIO()
    Image.fromarray(pixels).save(jpeg, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
