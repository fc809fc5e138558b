"""Follow a benchmark from run to run: which runs are the baseline, and which regressions are open."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from kernelscope_analysis.comparison.digest import Digest
from kernelscope_analysis.comparison.judge import THRESHOLD, judge
from kernelscope_analysis.comparison.noise import ENOUGH_RUNS
from kernelscope_analysis.comparison.result import Comparison

RECENT_RUNS, ANCHOR_RUNS = 12, 8
LASTING_LOSS = 3  # runs in a row

Digests = Callable[[int], Digest | None]  # by a run's number; None for one that is gone


class Level(Struct):
    """A level holds runs that are as fast as each other."""

    first: int
    anchor: list[int] = []  # the earliest, against which a slow creep shows
    recent: list[int] = []

    def add(self, *runs: int) -> "Level":
        self.anchor, self.recent = [*self.anchor, *runs][:ANCHOR_RUNS], [*self.recent, *runs][-RECENT_RUNS:]
        return self


class HistoryUpdate(NamedTuple):
    comparison: Comparison | None  # None where there is nothing to compare with
    opened: Comparison | None = None  # a regression that begins with the last level, against the level before
    recovered: tuple[int, ...] = ()  # the first runs of the regressions that this run ends


class BenchmarkHistory(Struct):
    levels: list[Level] = []  # the baseline, then each open regression, the worst last
    faster: list[int] = []  # the latest run, where it was an improvement
    slower: list[int] = []  # the latest runs, where they were slower by no more than one run's noise
    pinned: int | None = None  # the one run that stands for the baseline

    @property
    def open(self) -> list[int]:
        """Return the first run of each open regression."""
        return [level.first for level in self.levels[1:]]

    def accept(self, accepted: Digest, digests: Digests, threshold: float = THRESHOLD) -> None:
        """Make the worst regression the baseline, unless it is slower than the run that was accepted."""
        latest = _present(self.levels[-1].recent[-1:], digests)
        if latest and judge([accepted], latest[0], threshold).verdict != "regression":
            self.levels = self.levels[-1:]

    def pin(self, run: int, digests: Digests, threshold: float = THRESHOLD) -> None:
        """Make this run alone the baseline. The regressions that are slower than it stay open."""
        pinned = _present([run], digests)

        def is_slower(runs: list[int]) -> bool:
            return any(judge(pinned, each, threshold).verdict == "regression" for each in _present(runs, digests))

        is_regressed = self.open and is_slower(self.faster or self.levels[-1].recent[-1:])  # in main's latest run
        slower = [level for level in self.levels[1:] if is_regressed and is_slower(level.recent)]
        self.levels, self.faster, self.slower, self.pinned = [Level(run).add(run), *slower], [], [], run

    def preview(self, digest: Digest, digests: Digests, threshold: float = THRESHOLD) -> Comparison | None:
        """Judge a run of another branch. It is not blamed for a regression that main has too."""
        runs = self._baseline(len(self.levels) - 1, digests) if self.levels else []
        return judge(runs, digest, threshold) if runs else None

    def follow(self, run: int, digest: Digest, digests: Digests, threshold: float = THRESHOLD) -> HistoryUpdate:
        """Judge the next run of the main branch, and remember it."""
        if not self.levels or not self._baseline(0, digests):
            self.levels = [Level(run).add(run)]
            return HistoryUpdate(None)
        recovered: list[int] = []
        faster, self.faster = self.faster, []
        while len(self.levels) > 1:
            worst = self._against(len(self.levels) - 1, digest, digests, threshold)
            overall = self._against(0, digest, digests, threshold)
            shown = overall if overall and overall.verdict == "regression" else None
            if worst and worst.verdict == "regression":
                self.levels.append(Level(run).add(run))
                return HistoryUpdate(shown or worst, worst)
            if not self._has_recovered(digest, digests, threshold, worst):
                if worst and worst.verdict == "improvement":
                    self._follow_gain([*faster, run], digest, digests, threshold)
                else:
                    self.levels[-1].add(run)
                shown = shown or judge(self._baseline(0, digests), digest, threshold, is_lasting=True)
                return HistoryUpdate(shown, None, tuple(recovered))
            recovered.append(self.levels.pop().first)
            faster = []
        return self._follow_baseline(run, faster, digest, digests, threshold)._replace(recovered=tuple(recovered))

    def _follow_baseline(
        self, run: int, faster: list[int], digest: Digest, digests: Digests, threshold: float
    ) -> HistoryUpdate:
        level, slower, self.slower = self.levels[0], self.slower, []
        found = self._against(0, digest, digests, threshold)
        assert found
        if found.verdict == "regression":
            self.levels.append(Level(run).add(run))
            return HistoryUpdate(found, found)
        if found.verdict == "improvement" and self.pinned is None:
            self._follow_gain([*faster, run], digest, digests, threshold)
        elif found.verdict == "incomparable" and digest.like_steps and self.pinned is None:
            level.add(run)  # the first run of a mix of requests is the baseline of the next
        elif found.verdict == "unchanged":
            anchor = _present(level.anchor, digests)
            lasting = judge(anchor, digest, threshold, is_lasting=True) if len(anchor) >= ENOUGH_RUNS else found
            if lasting.verdict != "regression" or self.pinned is not None:
                level.anchor = [each for each in level.anchor if digests(each)]
                level.add(*slower, run)
            elif len(slower) + 1 < LASTING_LOSS:
                self.slower = [*slower, run]
            else:
                lasting.notes.append(f"One run would pass for noise, but this has lasted for {LASTING_LOSS} runs.")
                self.levels.append(Level(slower[0]).add(*slower, run))
                return HistoryUpdate(lasting, lasting)
        return HistoryUpdate(found)

    def _follow_gain(self, faster: list[int], digest: Digest, digests: Digests, threshold: float) -> None:
        """Replace the last level's runs once two runs in a row are faster than they are.

        They must agree, or one lucky run would make a regression of the next.
        """
        earlier = _present(faster[:-1], digests)
        if not earlier or judge(earlier, digest, threshold).verdict != "unchanged":
            self.faster = faster[-1:]
        else:
            self.levels[-1] = Level(self.levels[-1].first if len(self.levels) > 1 else faster[0]).add(*faster)

    def _has_recovered(self, digest: Digest, digests: Digests, threshold: float, worst: Comparison | None) -> bool:
        """Return whether the worst regression is over. The test is strict, or a run near the threshold would flap."""
        below = len(self.levels) - 2
        if (found := self._against(below, digest, digests, threshold)) is None:
            return True
        if found.verdict in ("regression", "incomparable"):
            return False
        if digest.like_steps and not self._holds_regressed_steps(digest, digests, threshold):
            return False
        if worst and worst.verdict == "improvement":
            return True
        anchor = _present(self.levels[below].anchor, digests) or self._baseline(below, digests)
        if judge(anchor, digest, threshold / 2, is_lasting=True).verdict == "regression":
            return False
        # A change that is near the floor may show in one run and not in the next, though the time stays.
        if worst is None or worst.baseline_ms is None or found.baseline_ms is None:
            return True
        return abs((found.run_ms or 0) - found.baseline_ms) <= abs((worst.run_ms or 0) - worst.baseline_ms)

    def _holds_regressed_steps(self, digest: Digest, digests: Digests, threshold: float) -> bool:
        """Return whether a serving run has a kind and size of step that got slower in the worst regression."""
        for slow in _present(self.levels[-1].anchor, digests):
            kinds = judge(self._baseline(len(self.levels) - 2, digests), slow, threshold, is_lasting=True).kinds
            if regressed := {each.label for each in kinds if each.verdict == "regression"}:
                return any(each.label in regressed for each in judge([digest], slow, threshold).kinds)
        return True

    def _against(self, index: int, digest: Digest, digests: Digests, threshold: float) -> Comparison | None:
        """Compare with a level's recent runs, and also with its earliest ones if those differ."""
        if not (baseline := self._baseline(index, digests)):
            return None
        level, found = self.levels[index], judge(baseline, digest, threshold)
        is_free = index > 0 or self.pinned is None
        anchor = _present(level.anchor, digests) if is_free and level.anchor != level.recent else []
        crept = judge(anchor, digest, threshold) if anchor and found.verdict == "unchanged" else None
        if crept and crept.verdict == "regression":
            crept.notes.append("It crept up over several runs, so this compares with the earliest runs of the level.")
            return crept
        return found

    def _baseline(self, index: int, digests: Digests) -> list[Digest]:
        pinned = _present([self.pinned], digests) if index == 0 and self.pinned is not None else []
        return pinned or _present(self.levels[index].recent, digests)


def _present(runs: list[int], digests: Digests) -> list[Digest]:
    return [digest for run in runs if (digest := digests(run))]
