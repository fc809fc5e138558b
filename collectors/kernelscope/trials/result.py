"""What trials found. What could not be measured is None, and `reason` says why."""

from typing import Literal, Self

import msgspec

from kernelscope.trials.registry import EVERY_FIX

SCHEMA_VERSION = 1
MIN_GAIN = 1.02  # two processes that run the same code differ by about this, which no interval within them sees

Mode = Literal["inference", "training"]
State = Literal["measured", "not_applicable", "failed", "wrong"]

STATE_TITLES: dict[State, str] = {
    "measured": "Measured",
    "not_applicable": "Does not apply",
    "failed": "Failed",
    "wrong": "Wrong results",
}


def is_beyond_noise(speedup: float, interval_low: float) -> bool:
    """Decides whether a gain is real. By this rule Optimize keeps a fix and the team's record counts it."""
    return interval_low > 1 and speedup >= MIN_GAIN


class Code(msgspec.Struct, kw_only=True):
    """This is how to keep the fixes."""

    lines: list[str]  # as they were run, with the model called `model`
    patch: str = ""  # a script's unified diff, if each change has a place in the user's own files
    command: str = ""  # runs the unedited script with the fixes

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


class Trial(msgspec.Struct, kw_only=True):
    fix: str
    cause: str  # the one that it answers
    kernel_kind: str | None  # what it is aimed at; None for the whole step
    changes_numerics: bool
    state: State
    reason: str = ""  # why it was not measured, or else a remark
    correct: bool | None = None  # None where it never came to be checked
    error: float | None = None  # of the outputs, relative to their size
    measured_speedup: float | None = None
    speedup_range: tuple[float, float] | None = None  # its 95% confidence interval
    predicted_speedup: float | None = None
    step_ms_before: float | None = None
    step_ms: float | None = None
    bundle: str | None = None  # its profile's name in the folder of bundles
    code: Code | None = None  # where it was measured

    @property
    def title(self) -> str:
        return EVERY_FIX[self.fix].title if self.fix in EVERY_FIX else self.fix

    @property
    def is_faster(self) -> bool:
        if self.state != "measured" or not (self.measured_speedup and self.speedup_range):
            return False
        return is_beyond_noise(self.measured_speedup, self.speedup_range[0])


class FixAttempt(Trial, kw_only=True):
    """An attempt adds one fix to those kept so far. Its speedups, measured and predicted, are over those."""

    on_top_of: list[str] = []
    kept: bool = False
    is_baseline: bool = False  # plain torch.compile, which is kept only if nothing else beats it
    total_speedup: float | None = None  # over the original: its own gain, times those kept before it
    seconds: float = 0  # since the search began

    @property
    def label(self) -> str:
        """Tells a baseline from the same fix on top of others."""
        return f"Plain {self.title}" if self.is_baseline else self.title


class _Result(msgspec.Struct, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    device: str
    mode: Mode
    notes: list[str] = []

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, data: bytes | str) -> Self:
        return msgspec.json.decode(data, type=cls)


class Trials(_Result, kw_only=True):
    trials: list[Trial]
    step_ms: float | None = None  # the original's
    bundle: str | None = None  # likewise

    @property
    def best(self) -> Trial | None:
        """Returns the fastest fix beyond the noise. One that changes numerics counts only if it was tried alone."""
        faster = [each for each in self.trials if each.is_faster and not (each.changes_numerics and self.trials[1:])]
        return max(faster, key=lambda each: each.measured_speedup or 0, default=None)

    @property
    def code(self) -> Code | None:
        return self.best.code if self.best else None


class Optimization(_Result, kw_only=True):
    """The speedups here are over the original, from fresh timings after the search."""

    attempts: list[FixAttempt]  # in the order tried
    fixes: list[str]  # the best, in the order applied; empty if nothing beat the original
    speedup: float
    speedup_range: tuple[float, float]
    compile_speedup: float | None = None  # plain torch.compile's
    compile_graphs_speedup: float | None = None  # with mode="reduce-overhead"; only on a GPU
    step_ms_before: float
    step_ms: float
    seconds: float
    script: str  # Python that reproduces the best for a task; empty for a script
    code: Code | None = None  # of the best
    bundle: str | None = None  # the original's profile


class BatchPoint(msgspec.Struct, kw_only=True):
    batch_size: int
    step_ms: float | None = None
    bundle: str | None = None
    reason: str = ""  # why there is no profile


class BatchSweep(_Result, kw_only=True):
    points: list[BatchPoint]
