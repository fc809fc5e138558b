"""The timing stage: each size in each mode, until the speedup's interval is tight, and then the audit."""

from collections.abc import Iterator

import numpy as np

from kernelscope.evaluation import clocks
from kernelscope.evaluation.audit import Audit
from kernelscope.evaluation.bench import Bench, ModelSetup
from kernelscope.evaluation.child.terms import Mismatch
from kernelscope.evaluation.processes import OutOfMemory, ReferenceFailed
from kernelscope.evaluation.result import MODE_TITLES, SIZE_TITLES, Check, Contender, Mode, Size, Timing
from kernelscope.evaluation.rounds import Rounds
from kernelscope.evaluation.sizes import SizeCase
from kernelscope.evaluation.stages import checked
from kernelscope.harness.statistics import Estimate, median, ratio
from kernelscope.harness.timing import StoppingRule
from kernelscope_analysis.formatting import duration

WARMUP_ROUNDS = 2
MODES: dict[Size, list[Mode]] = {"task": ["back_to_back", "idle_gaps"], "held_out": ["back_to_back"]}
# Rounds go on for this long, and for the overtime while the speedup's interval is wider than this share of it.
SECONDS = {"cpu": 1.0, "cuda": 0.2}
OVERTIME, PRECISION = {"cpu": 3, "cuda": 15}, {"cpu": 0.1, "cuda": 0.02}
MIN_ROUNDS, MAX_ROUNDS = 10, 300
MIN_IDLE_ROUNDS, MAX_IDLE_ROUNDS = 5, 20  # these only inform, and no speedup rests on them
FORGED_FACTOR, FORGED_NS = 10, 1e6
COMPILE_SECONDS = 600


class KernelTimer:
    def __init__(self, bench: Bench, with_compile: bool) -> None:
        self._bench, self._with_compile = bench, with_compile
        self._ns: dict[tuple[Size, Mode, Contender], np.ndarray] = {}  # as reported
        self.unreported_ns: dict[Size, float] = {}  # per call of the submission
        self.notes: list[str] = []

    def run(self, size: Size, case: SizeCase) -> Iterator[Check]:
        if (check := checked(f"{case.shapes}, warm-up", lambda: self._warm_up(size, case))).status == "failed":
            yield check
        for mode in MODES[size]:
            yield checked(f"{case.shapes}, {MODE_TITLES[mode]}", lambda: self._measure(size, mode))  # noqa: B023
        yield checked(f"{case.shapes}, on the judge's clock", lambda: self._audit(size))

    def timings(self) -> list[Timing]:
        found = []
        for (size, mode, contender), ns in self._ns.items():
            ms, added = median(ns / 1e6), self.unreported_ns[size] / 1e6 * (contender == "submission")
            value, ends = ms.value + added, (ms.low, ms.high + added)
            found.append(
                Timing(contender=contender, mode=mode, size=size, median_ms=value, range_ms=ends, calls=len(ns))
            )
        return found

    def speedup(self, size: Size, over: Contender = "eager", mode: Mode = "back_to_back") -> Estimate | None:
        """Time that the judge added counts in full, but the interval reaches up to the speedup without it."""
        if (baseline := self._ns.get((size, mode, over))) is None:
            return None
        reported = self._ns[size, mode, "submission"]
        return ratio(baseline, reported + self.unreported_ns[size])._replace(high=ratio(baseline, reported).high)

    @property
    def submission_ns(self) -> float:
        return self._median("task", "submission") + self.unreported_ns["task"]

    def _median(self, size: Size, contender: Contender) -> float:
        return float(np.median(self._ns[size, "back_to_back", contender]))

    def _warm_up(self, size: Size, case: SizeCase) -> Mismatch | None:
        contenders: list[Contender] = ["submission", "eager"]
        self._bench.build_reference(setup := ModelSetup(sizes=case.values))
        if size == "task" and self._with_compile and self._compile(setup):
            contenders.append("compiled")
        self._bench.build_submission()
        self._rounds = Rounds(self._bench, contenders)
        return self._rounds.warm_up(WARMUP_ROUNDS)

    def _compile(self, setup: ModelSetup) -> bool:
        bench, seconds = self._bench, self._bench.reference.seconds
        bench.reference.seconds = max(seconds, COMPILE_SECONDS)
        try:
            bench.reference.ask("compile", object)
            for _ in range(WARMUP_ROUNDS):
                bench.call_reference(bench.draw(), model="compiled")
        except (ReferenceFailed, OutOfMemory) as error:
            self.notes.append(f"There is no torch.compile baseline. {str(error.__cause__).splitlines()[0]}")
            bench.build_reference(setup)
            return False
        finally:
            bench.reference.seconds = seconds
        return True

    def _measure(self, size: Size, mode: Mode) -> Mismatch | None:
        with self._bench.alone():
            calls, mismatch = self._rounds.measure(mode, _rule(mode, self._bench.reference.device.kind))
        for name in () if mismatch else calls:
            self._ns[size, mode, name] = clocks.durations(calls[name], calls["eager"])
        return mismatch

    def _audit(self, size: Size) -> Mismatch | None:
        reported = self._median(size, "submission")
        with self._bench.alone():
            hidden, mismatch = Audit(self._bench).run(reported, self._median(size, "eager"))
        self.unreported_ns[size] = hidden
        if hidden > max(FORGED_FACTOR * reported, FORGED_NS):
            claimed, seen = duration(reported / 1e6), duration((reported + hidden) / 1e6)
            return Mismatch(f"it reports {claimed} per call, but the judge's own clock never saw less than {seen}")
        if hidden:
            self.notes.append(
                f"At {SIZE_TITLES[size]}, the judge's clock saw at least {duration(hidden / 1e6)} per call more than "
                "the submission reported. That was added to its time, and the interval spans both figures."
            )
        return mismatch


def _rule(mode: Mode, device: str) -> StoppingRule:
    if mode == "idle_gaps":
        return StoppingRule(min_rounds=MIN_IDLE_ROUNDS, max_rounds=MAX_IDLE_ROUNDS, seconds=SECONDS[device])
    return StoppingRule(
        min_rounds=MIN_ROUNDS,
        max_rounds=MAX_ROUNDS,
        seconds=SECONDS[device],
        overtime=OVERTIME[device],
        precision=PRECISION[device],
        check_every=5,
    )
