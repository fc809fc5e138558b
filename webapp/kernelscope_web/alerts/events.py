"""Channels receive these events. Their fields are the stored form and the webhook's `data`, so only add to them."""

import math
import re
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from kernelscope_analysis.formatting import speedup

SCHEMA_VERSION = 1
MAX_BYTES = 18_000  # leaves room for the envelope and the links in a webhook's 20 kB
MAX_ITEMS = 10
MAX_NAME_CHARACTERS = 200
MAX_SENTENCE_CHARACTERS = 600
SENTENCES = {"summary", "fix", "error"}
# Control characters, halves of surrogate pairs, and marks that reverse the text after them.
UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]+")


class AlertEvent(Struct, kw_only=True, tag_field="type"):
    type: ClassVar[str]

    key: str  # a channel hears of each type and key once; a recovery or closure has the key of its regression
    path: str  # of the page that tells more, such as run.get_absolute_url()

    @property
    def title(self) -> str:
        raise NotImplementedError

    @property
    def subscription(self) -> str:
        """Return the key of SUBSCRIBABLE under which a channel subscribes to this event."""
        return self.type


class Culprit(Struct, kw_only=True):
    name: str  # the kernel's readable name, or a part of the host's work
    operator: str = ""
    what: str  # such as "new" or "launched 48 times per step, up from 24"
    delta_ms: float  # what it adds to a step


class BenchmarkEvent(AlertEvent, kw_only=True):
    project: str
    benchmark: str
    gpu: str
    branch: str
    run: str  # the name of the run that shows it
    run_id: str
    measure: str = "Step time"  # what the two times are, as a label
    before_ms: float  # the baseline
    after_ms: float  # this run
    change: float  # 0.047 is 4.7% slower than the baseline
    before_bytes: int | None = None  # peak memory, where both sides recorded it
    after_bytes: int | None = None
    summary: str = ""  # one sentence; `backticks` mark code, here and in `fix`


class RegressionOpened(BenchmarkEvent, kw_only=True, tag="regression.opened"):
    type = "regression.opened"

    last_good_commit: str = ""
    first_bad_commit: str = ""
    culprits: list[Culprit] = []  # the costliest first
    fix: str = ""
    fix_speedup: float | None = None
    is_of_memory: bool = False  # the peak rose, and the step is no slower

    @property
    def title(self) -> str:
        if self.is_of_memory and self.before_bytes and self.after_bytes:
            return f"{self.benchmark} needs {self.after_bytes / self.before_bytes - 1:.0%} more GPU memory"
        amount = speedup(1 + self.change) if self.change >= 1 else f"{self.change:.1%}"
        return f"{self.benchmark} is {amount} slower" if self.change >= 0.0005 else f"{self.benchmark} regressed"


class Recovery(BenchmarkEvent, kw_only=True, tag="regression.recovered"):
    type = "regression.recovered"

    commit: str = ""
    still_open: int = 0  # other regressions of the same history

    @property
    def title(self) -> str:
        return f"{self.benchmark} has {'partly ' if self.still_open else ''}recovered"


class Closure(AlertEvent, kw_only=True, tag="regression.closed"):
    """A regression ended without a recovery."""

    type = "regression.closed"

    project: str
    benchmark: str
    gpu: str
    run: str  # the run that opened it; empty if that was deleted
    run_id: str
    reason: str  # "accepted" or "withdrawn"
    summary: str
    first_bad_commit: str = ""
    still_open: int = 0

    @property
    def title(self) -> str:
        return f"A regression of {self.benchmark} was {self.reason}"

    @property
    def subscription(self) -> str:
        return Recovery.type


class OtherFailure(Struct, kw_only=True):
    project: str
    run: str
    run_id: str
    path: str


class FailedRun(AlertEvent, kw_only=True, tag="run.failed"):
    type = "run.failed"

    project: str
    run: str
    run_id: str
    benchmark: str = ""
    branch: str = ""
    commit: str = ""
    error: str
    other_count: int = 0  # a burst of failures shares one message
    others: list[OtherFailure] = []  # the first of them

    @property
    def title(self) -> str:
        subject = f"{self.other_count + 1:,} runs" if self.other_count else self.run
        return f"{subject} could not be analysed"


class ChannelTest(AlertEvent, kw_only=True, tag="channel.tested"):
    type = "channel.tested"

    team: str
    channel: str

    @property
    def title(self) -> str:
        return "A test from Kernelscope"


AnyEvent = RegressionOpened | Recovery | Closure | FailedRun | ChannelTest
SUBSCRIBABLE = {RegressionOpened.type: "Regressions", Recovery.type: "Recoveries", FailedRun.type: "Failed runs"}


def encode(event: AlertEvent) -> str:
    """Return the event as JSON, cut to a size that every kind of channel can carry."""
    fields = _bounded(msgspec.to_builtins(event))
    while len(encoded := msgspec.json.encode(fields)) > MAX_BYTES:
        (fields.get("culprits") or fields["others"]).pop()
    return encoded.decode()


def decode(text: str) -> AnyEvent:
    return msgspec.json.decode(text, type=AnyEvent)


def one_line(text: str, max_length: int) -> str:
    line = UNPRINTABLE.sub(" ", text).strip()
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def _bounded(value: Any, field: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _bounded(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_bounded(item) for item in value[:MAX_ITEMS]]
    if isinstance(value, str):
        return one_line(value, MAX_SENTENCE_CHARACTERS if field in SENTENCES else MAX_NAME_CHARACTERS)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else 0.0  # JSON has no infinity, and the rest is worth sending
    return value
