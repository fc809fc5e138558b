"""Times the contenders in turn, on new inputs each round. Every call of the submission is checked."""

import random
from collections.abc import Sequence

from kernelscope.evaluation import clocks
from kernelscope.evaluation.bench import Arrival, Bench
from kernelscope.evaluation.calls import Call
from kernelscope.evaluation.child.terms import GARBAGE, Mismatch
from kernelscope.evaluation.result import Contender, Mode
from kernelscope.evaluation.stages import PLAIN
from kernelscope.harness.statistics import Estimate, ratio
from kernelscope.harness.timing import StoppingRule, interleaved_rounds

# A call shorter than this is repeated before each round. A longer one does not feel how warm it starts.
WARMUP_NS, MAX_WARMUP_CALLS = 20e6, 3
MEAN_GAP_SECONDS = 0.01  # requests that arrive at random, 100 a second
STARTS_EARLY = (
    "It is right on an idle GPU, so this is a race. "
    "A stream of its own must wait for the caller's, which may still be writing the inputs"
)
CHAOTIC = (
    f"in most calls its outputs are off by over {GARBAGE:.0%}. Rounding alone moves the reference's that far, so this "
    "task can confirm only a kernel that rounds as the reference does"
)

Calls = dict[Contender, list[Call]]

_random = random.SystemRandom()


class Rounds:
    def __init__(self, bench: Bench, contenders: Sequence[Contender] = ("submission", "eager")) -> None:
        self._bench, self._contenders, self._warmup_calls = bench, contenders, 0

    def warm_up(self, rounds: int) -> Mismatch | None:
        bench = self._bench
        for _ in range(rounds):
            expected = bench.call_reference(inputs := bench.draw())
            if mismatch := bench.compare(inputs, expected, bench.call_submission(inputs), PLAIN):
                return mismatch
            self._warmup_calls = min(MAX_WARMUP_CALLS, int(WARMUP_NS / max(expected.ns, 1)))
        return None

    def measure(self, mode: Mode, rule: StoppingRule) -> tuple[Calls, Mismatch | None]:
        calls: Calls = {name: [] for name in self._contenders}
        far_off = 0  # a sum that cancels is so now and then
        for number, order in enumerate(interleaved_rounds(self._contenders, rule, lambda: [_speedup(calls)]), 1):
            if mismatch := self._round(order, mode, calls):
                return calls, mismatch._replace(words=f"in timed call {number}, {mismatch.words}")
            far_off += self._bench.is_far_off
        if 2 * far_off >= len(calls["submission"]):
            return calls, Mismatch(CHAOTIC)
        fault = clocks.side_stream_fault(calls["submission"], calls["eager"])
        return calls, Mismatch(fault) if fault else None

    def _round(self, order: Sequence[Contender], mode: Mode, calls: Calls) -> Mismatch | None:
        bench = self._bench
        inputs = bench.draw()
        gap = _random.expovariate(1 / MEAN_GAP_SECONDS) if mode == "idle_gaps" else 0
        # Without warm-up calls the reference, which has just drawn the inputs, would start warmer.
        arrival = Arrival(self._warmup_calls, gap, mode == "back_to_back", inputs.facts.core)
        for name in order:
            if name == "submission":
                calls[name].append(actual := bench.call_submission(inputs, arrival))
            elif name == "eager":
                calls[name].append(expected := bench.call_reference(inputs, arrival))
            else:
                calls[name].append(bench.call_reference(inputs, arrival, "compiled"))
        mismatch = bench.compare(inputs, expected, actual, PLAIN)
        may_be_early = mismatch and arrival.queued and bench.reference.device.kind == "cuda"
        if mismatch and may_be_early and not bench.compare(inputs, expected, bench.call_submission(inputs), PLAIN):
            return mismatch._replace(words=f"{mismatch.words}. {STARTS_EARLY}")
        return mismatch


def _speedup(calls: Calls) -> Estimate:
    eager, submission = (clocks.durations(calls[name], calls["eager"]) for name in ("eager", "submission"))
    return ratio(eager, submission)
