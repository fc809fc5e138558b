"""These replace the template tags that need a server."""

import gzip
import re
from base64 import b64encode
from functools import cache
from importlib.resources import files
from pathlib import Path

from django import template

from kernelscope_web.common.environment import PACKAGE

register = template.Library()
TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@register.simple_tag
@cache
def static(name: str) -> str:
    """Return the file as a data URL."""
    folder, _, rest = name.partition("/")
    if folder == "plotly":  # a third of the size this way; report.js unpacks it
        return _address("application/gzip", gzip.compress((files("plotly") / "package_data" / rest).read_bytes(), 6))
    return _embedded(next(PACKAGE.glob(f"*/static/{name}")))


def _embedded(path: Path) -> str:
    """A module that has no folder cannot import a neighbour, so it carries those too."""
    text = re.sub(
        r'^(import [^"]*)"(\.[^"]+)"',
        lambda line: f'{line[1]}"{_embedded(path.parent / line[2])}"',
        path.read_text("utf-8"),
        flags=re.MULTILINE,
    )
    return _address(f"{TYPES[path.suffix]};charset=utf-8", text.encode())


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


@register.simple_tag
def url(name: str, *arguments: object) -> str:
    if name != "home":
        raise LookupError(f"A standalone report cannot link to {name}.")
    return "#top"


@register.simple_tag(name="htmx_script")
@register.simple_tag(name="plotly_map_styles_id")
@register.simple_tag(name="optimize_button")
@register.simple_tag(name="trial_card")
def left_out(*arguments: object) -> str:
    return ""


@register.filter
def has_timeline(run: object) -> bool:
    return False
