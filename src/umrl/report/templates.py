"""Fills a page. Whatever it is given is escaped."""

from typing import Any

import jinja2


def render(name: str, **values: Any) -> bytes:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("umrl.report", "."), autoescape=True)
    return templates.get_template(name).render(**values).encode()
