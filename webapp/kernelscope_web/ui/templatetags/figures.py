"""These write numbers with their units, as the terminal report does. An unknown value shows as a dash."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import wraps

from django import template
from django.utils import timezone
from django.utils.timesince import timesince

from kernelscope_analysis import formatting
from kernelscope_analysis.kinds import KINDS
from kernelscope_analysis.report import Hardware
from kernelscope_analysis.report.step import BOUND_LABELS

register = template.Library()
UNKNOWN = "–"


def figure(write: Callable[[float], str]) -> Callable[[float | str | None], str]:
    @wraps(write)
    def write_or_dash(value: float | str | None) -> str:
        # A template gives "" for an attribute of None.
        return UNKNOWN if value is None or isinstance(value, str) else write(value)

    register.filter(write.__name__, write_or_dash)
    return write_or_dash


@figure
def ms(value: float) -> str:
    return formatting.duration(value)


@figure
def us(value: float) -> str:
    return formatting.duration(value / 1e3)


@figure
def ns(value: float) -> str:
    return formatting.duration(value / 1e6)


@figure
def speedup(value: float) -> str:
    # A kernel that is the whole step has no finite max speedup.
    return formatting.speedup(value) if value < 1000 else "Over 1,000×"


@figure
def percent(value: float) -> str:
    return formatting.percent(value)


@figure
def signed_percent(value: float) -> str:
    return f"{value:+.1%}".replace("-", "−") if abs(value) >= 0.0005 else "0.0%"


@figure
def number(value: float) -> str:
    return "<0.01" if 0 < value < 0.005 else formatting.figure(value)


@figure
def count(value: float) -> str:
    """Write a whole number, or an average of whole numbers."""
    return f"{value:,.0f}" if value == int(value) else number(value)


@figure
def size(value: float) -> str:
    return formatting.size(value)


@register.filter
def kind_label(kind: str) -> str:
    return KINDS.get(kind, kind)


@register.filter
def cause_label(cause: str) -> str:
    return re.sub(r"(?i)\b(fp\d+|gemm)\b", lambda name: name[0].upper(), cause.replace("_", " ").capitalize())


@register.filter
def bound_label(bound: str) -> str:
    return BOUND_LABELS.get(bound, UNKNOWN)


@register.filter
def translated(label: str, hardware: Hardware) -> str:
    """Return a label in the platform's words, such as "TPU time" for "GPU time"."""
    return hardware.platform.label(label)


@register.filter
def limit_on(next_limit: str, hardware: Hardware) -> str:
    return hardware.describe_limit(next_limit)


@register.filter
def ago(moment: datetime) -> str:
    return "just now" if timezone.now() - moment < timedelta(minutes=1) else f"{timesince(moment, depth=1)} ago"
