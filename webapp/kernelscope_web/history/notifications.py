"""A team's channels get an alert whenever a regression's state differs from the last one announced."""

from typing import Any

from kernelscope_analysis.comparison import Comparison
from kernelscope_analysis.comparison.digest import NO_TIMELINE
from kernelscope_analysis.comparison.wording import causes
from kernelscope_web.alerts import events
from kernelscope_web.alerts.outbox import announce
from kernelscope_web.history.models import Regression, Verdict
from kernelscope_web.history.state import Checkpoint

State = Regression.State
STILL_OPEN = "Another regression of this benchmark is still open."
WHY_CLOSED = {
    State.ACCEPTED: "A member accepted the slower level, or pinned a run that is as slow.",
    State.WITHDRAWN: "No run shows it any more, after a change to the benchmark's runs or settings.",
}


def announce_changes(rows: list[Regression]) -> None:
    """Announce closed regressions first, so that the last alert is about what is open."""
    changed = [row for row in rows if row.is_announced != (row.state == State.OPEN)]
    still_open = sum(row.state == State.OPEN for row in rows)
    for row in sorted(changed, key=lambda row: (row.state == State.OPEN, row.first_position)):
        row.is_announced = row.state == State.OPEN
        row.times_announced += row.is_announced
        if event := _opening(row) if row.is_announced else _closing(row, still_open):
            announce(row.benchmark.project, event)
            row.save(update_fields=["is_announced", "times_announced"])


def _opening(row: Regression) -> events.AlertEvent | None:
    """Return the alert, or None if its run has just been deleted. The series is then judged again."""
    verdict = row.series.verdicts.filter(run=row.run_id, detail__checkpoint__gt="").first()
    if not (verdict and (opened := Checkpoint.from_json(verdict.detail.checkpoint).opened)):
        return None
    _, comparison = opened
    return events.RegressionOpened(
        **_shared(row),
        **_times(row, verdict, comparison),
        summary=causes(comparison),
        last_good_commit=row.good_commit,
        first_bad_commit=row.bad_commit,
        culprits=_culprits(comparison),
        fix=comparison.fix or "",
        is_of_memory=bool(comparison.memory and comparison.memory.is_decisive),
    )


def _closing(row: Regression, still_open: int) -> events.AlertEvent | None:
    if row.state != State.RECOVERED:
        return events.Closure(
            **_shared(row),
            path=row.series.get_absolute_url(),
            run=row.run.name if row.run else "",
            run_id=str(row.run_id or ""),
            reason=str(row.state),
            summary=WHY_CLOSED[State(row.state)] + (f" {STILL_OPEN}" if still_open else ""),
            first_bad_commit=row.bad_commit,
            still_open=still_open,
        )
    verdict = row.series.verdicts.filter(run=row.recovered_by_id).first()
    if not (verdict and (comparison := verdict.comparison)):
        return None
    return events.Recovery(
        **_shared(row),
        **_times(row, verdict, comparison),
        summary=STILL_OPEN if still_open else comparison.headline,
        commit=verdict.run.commit,
        still_open=still_open,
    )


def _shared(row: Regression) -> dict[str, Any]:
    return {
        # A channel hears of each key once, so a regression that opens again needs a new one.
        "key": f"regression-{row.pk}" + (f"-{row.times_announced}" if row.times_announced > 1 else ""),
        "project": row.benchmark.project.name,
        "benchmark": row.benchmark.name,
        "gpu": row.series.setup.hardware,
    }


def _times(row: Regression, verdict: Verdict, comparison: Comparison) -> dict[str, Any]:
    setup, before_ms, change = row.series.setup, comparison.baseline_ms or 0, comparison.change or 0
    return {
        "path": verdict.get_absolute_url(),
        "branch": verdict.run.branch,
        "run": verdict.run.name,
        "run_id": str(verdict.run_id),
        "measure": "Kernel time" if setup.settings == NO_TIMELINE else "Step time",
        "before_ms": before_ms,
        "after_ms": before_ms * (1 + change),  # with noise left out, so that it agrees with the change
        "change": change,
        "before_bytes": comparison.memory.before_bytes if comparison.memory else None,
        "after_bytes": comparison.memory.bytes if comparison.memory else None,
    }


def _culprits(comparison: Comparison) -> list[events.Culprit]:
    if comparison.memory and comparison.memory.is_decisive:
        return []
    others = [
        events.Culprit(name=bar.label, what="takes longer", delta_ms=bar.ms)
        for bar in comparison.waterfall
        if bar.key not in ("kernel", "kernels", "noise") and bar.ms > 0
    ]
    kernels = [
        events.Culprit(
            name=each.short_name,
            operator="" if each.description == each.short_name else each.description,
            what=each.summary,
            delta_ms=each.delta_ns / 1e6,
        )
        for each in comparison.culprits
    ]
    return sorted(others + kernels, key=lambda culprit: -culprit.delta_ms)
