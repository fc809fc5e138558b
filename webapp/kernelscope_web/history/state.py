"""A series' state is derived from its runs and the members' decisions. Nothing else decides what is open.

The inputs are the runs' digests, positions and marks, the acceptances, and the threshold. Each run that counts leaves a
checkpoint, so a walk can start at any position and gives what a walk from the first run would.
"""

import logging
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kernelscope_analysis import InputError
from kernelscope_analysis.comparison import Comparison, Digest, judge
from kernelscope_analysis.comparison.baseline import incomparable_reasons
from kernelscope_analysis.comparison.history import BenchmarkHistory
from kernelscope_analysis.comparison.judge import incomparable
from kernelscope_analysis.comparison.workload import Workload
from kernelscope_web.history.models import Series, Verdict, VerdictDetail

logger = logging.getLogger(__name__)
FIRST_RUN = "There is no earlier run of the main branch to compare with."
NOT_MAIN = " If this run is of the main branch, correct its branch, or name that branch in the benchmark's settings."
OWN_HISTORY = "Runs of the main branch with this workload, hardware and settings form their own history."


class Checkpoint(Struct):
    """A checkpoint holds the state after a run, and what the run changed. A regression's id is its first verdict's."""

    track: BenchmarkHistory = msgspec.field(default_factory=BenchmarkHistory)
    opened: tuple[int, Comparison] | None = None  # against the level before it
    recovered: tuple[int, ...] = ()
    accepted: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, text: str) -> "Checkpoint":
        return msgspec.json.decode(text, type=cls)


def checkpoint_before(series: Series, position: str) -> tuple[str, Checkpoint]:
    """Return the last checkpoint before this position, with its own position."""
    earlier = series.verdicts.filter(position__lt=position, detail__checkpoint__gt="")
    found = earlier.values_list("position", "detail__checkpoint").last()
    return (found[0], Checkpoint.from_json(found[1])) if found else ("", Checkpoint())


def last_run_before(series: Series, position: str) -> Verdict | None:
    """Return the last timed run of the main branch."""
    return series.verdicts.counted().filter(position__lt=position, run_ms__isnull=False).select_related("run").last()


class Walk:
    """A walk judges a series' runs one after another, from a position on."""

    def __init__(self, series: Series, start: str) -> None:
        self.series, self.threshold = series, series.benchmark.threshold_percent / 100
        self.track = checkpoint_before(series, start)[1].track
        self.digests = cache(_baseline_digest)

    def judge(self, verdict: Verdict) -> None:
        detail, checkpoint = VerdictDetail.objects.get(verdict=verdict), Checkpoint(self.track)
        try:
            digest = detail.digest
            comparison = self._compare(verdict, digest, checkpoint)
            verdict.run_ms = digest.step_ms or None
        except Exception:
            logger.exception("Could not judge run %s", verdict.run_id)
            comparison = incomparable(["Judging it failed, and the log says why. Analysing it again may help."])
        verdict.state = comparison.verdict if comparison else Verdict.State.FIRST_RUN
        verdict.headline = comparison.headline if comparison else FIRST_RUN + ("" if verdict.is_main else NOT_MAIN)
        charted = None if verdict.state == Verdict.State.INCOMPARABLE else comparison
        for name in ("change", "baseline_ms", "noise"):
            setattr(verdict, name, getattr(charted, name, None))
        if charted and charted.run_ms != verdict.run_ms:  # the verdict is of another kind of step than is charted
            verdict.baseline_ms = verdict.noise = None
        verdict.save(update_fields=["state", "headline", "change", "run_ms", "baseline_ms", "noise"])
        detail.comparison = comparison.to_json().decode() if comparison else ""
        detail.checkpoint = msgspec.json.encode(checkpoint).decode() if verdict.counts or verdict.is_pinned else ""
        detail.save(update_fields=["comparison", "checkpoint"])

    def _compare(self, verdict: Verdict, digest: Digest, checkpoint: Checkpoint) -> Comparison | None:
        if not digest.step_ms:
            return incomparable(incomparable_reasons(digest, digest)[-1:])
        if verdict.counts:
            comparison, opened, checkpoint.recovered = self.track.follow(
                verdict.pk, _in_series(digest), self.digests, self.threshold
            )
            checkpoint.opened = (self.track.open[-1], opened) if opened else None
        else:
            comparison = self.track.preview(_in_series(digest), self.digests, self.threshold)
        were_open = self.track.open
        self._apply_decisions(verdict)
        checkpoint.accepted = tuple(level for level in were_open if level not in self.track.open)
        return comparison or self._against_other_series(verdict, digest)

    def _apply_decisions(self, verdict: Verdict) -> None:
        """A pin holds from its run on, and overrules later acceptances.

        An acceptance holds for the regression that follows the same good run, whichever run now begins it.
        """
        if verdict.is_pinned:
            self.track.pin(verdict.pk, self.digests, self.threshold)
        elif verdict.counts and self.track.open and self.track.pinned is None:
            first = self.series.verdicts.filter(pk=self.track.open[-1]).first() or verdict
            good = last_run_before(self.series, first.position)
            since_good = {"position__gt": good.position if good else "", "position__lte": verdict.position}
            for acceptance in self.series.acceptances.filter(**since_good):
                self.track.accept(_in_series(acceptance.digest), self.digests, self.threshold)

    def _against_other_series(self, verdict: Verdict, digest: Digest) -> Comparison | None:
        """Compare a series' first run with the benchmark's history on another workload, hardware or settings."""
        others = Verdict.objects.counted().filter(series__benchmark=self.series.benchmark, at__lt=verdict.at)
        latest = others.exclude(series=self.series).select_related("series").order_by("at").last()
        if not (latest and digest.setup.differences(latest.series.setup) and (other := self.digests(latest.pk))):
            return None
        comparison = judge([replace(other, setup=latest.series.setup)], digest)
        comparison.notes.append(OWN_HISTORY)
        return comparison


def _in_series(digest: Digest) -> Digest:
    """Each run fits its series' workload. Two at its opposite edges must not be incomparable, or one goes unjudged."""
    return replace(digest, setup=replace(digest.setup, workload=Workload()))


def _baseline_digest(verdict_id: int) -> Digest | None:
    detail = VerdictDetail.objects.filter(pk=verdict_id).only("packed_digest").first()
    try:
        return _in_series(detail.digest) if detail else None
    except InputError:
        return None
