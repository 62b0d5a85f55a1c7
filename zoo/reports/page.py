"""Filling in a report's template."""

from typing import Any

import jinja2


def render(template: str, summary: dict[str, Any], **values: Any) -> str:
    """The page, with every value escaped."""
    loader = jinja2.PackageLoader("zoo.reports", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(template).render(summary | values, percent="{:.1%}".format)
