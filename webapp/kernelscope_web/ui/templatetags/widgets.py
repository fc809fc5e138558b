"""These tags make small pieces of markup that need a little Python."""

import json
import re
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from django import template
from django.contrib.staticfiles import finders
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import CudaLexer, DiffLexer, PythonLexer

from kernelscope_analysis.report import Slice
from kernelscope_web.ui.charts import PlotlyFigure
from kernelscope_web.ui.glossary import TERMS

register = template.Library()


@register.filter
def prose(text: str) -> SafeString:
    """Render plain text, with `backticked` spans as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def as_label(phrase: str) -> str:
    """Capitalise the phrase, unless it starts with a name from code such as torch.compile."""
    return phrase[0].upper() + phrase[1:] if re.match(r"[a-z-]+( |$)", phrase) else phrase


@register.filter
def highlighted(code: str) -> SafeString:
    is_cuda = re.search(r"^\s*//|;$", code, re.MULTILINE)
    lexer = DiffLexer() if code.startswith("--- a/") else CudaLexer() if is_cuda else PythonLexer()
    return mark_safe(highlight(code, lexer, HtmlFormatter(nowrap=True)).rstrip("\n"))


@register.simple_tag
def explains(key: str) -> SafeString:
    """Return the attributes that give a focusable element a term's explanation."""
    return format_html('data-tip="{0}" aria-description="{0}"', TERMS[key])


@register.simple_tag
def term(key: str, label: str) -> SafeString:
    return format_html('<span class="term" tabindex="0" {}>{}</span>', explains(key), label)


@register.simple_tag(takes_context=True)
def main_link(context: template.Context, route: str, label: str) -> SafeString:
    """Return a link of the top bar, marked while its page or one below it is open."""
    url = reverse(route)
    current = mark_safe(' aria-current="true"') if context["request"].path.startswith(url) else ""
    return format_html('<a class="button quiet" href="{}"{}>{}</a>', url, current, label)


@register.simple_tag
def chart(figure: PlotlyFigure, description: str, size: str = "") -> SafeString:
    markup = '<div class="chart {}" role="img" aria-label="{}" data-figure="{}"></div>'
    return format_html(markup, size, description, json.dumps(figure, separators=(",", ":")))


@register.simple_tag
@cache
def plotly_map_styles_id() -> str:
    """Plotly adds inline styles for maps, which the security policy refuses, unless an element has this id."""
    script = Path(str(finders.find("plotly/plotly.min.js"))).read_bytes()
    found = re.search(rb'getElementById\("([0-9a-f]{64})"\)', script)
    return found[1].decode() if found else "plotly"


@register.simple_tag
def meter(share: float | None) -> SafeString:
    """Draw a share as a small bar, beside its figure."""
    markup = '<svg class="share" aria-hidden="true"><rect width="{}%" height="100%"/></svg>'
    return format_html(markup, f"{100 * min(share or 0, 1):.1f}")


@register.filter
def is_visible(part: Slice) -> bool:
    """Return whether the slice is wide enough in a bar to need a place in the legend."""
    return part.share >= 0.001


@register.inclusion_tag("ui/stacked_bar.html")
def stacked_bar(slices: Sequence[Slice], *lengths_ms: float) -> dict[str, Any]:
    """The full width is the longest of `lengths_ms`, so that bars which are given the same ones can be compared."""
    full_ms = max([sum(part.ms for part in slices), *lengths_ms]) or 1
    widths = [100 * part.ms / full_ms for part in slices]
    starts = accumulate(widths, initial=0.0)
    return {"segments": [segment for segment in zip(slices, starts, widths, strict=False) if segment[2] > 0]}
