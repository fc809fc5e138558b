"""Checks the time that a submission reports against the judge's own clock, which its code cannot reach.

An audited call is timed from the arrival of its inputs until they are overwritten, and its results are checked. Noise
only makes such a call slower, so one that is as fast as reported proves the report.
"""

import secrets
import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import msgspec

from kernelscope.evaluation.bench import Arrival, Bench
from kernelscope.evaluation.calls import CallInputs, Damage, SubmissionCall
from kernelscope.evaluation.child.terms import Mismatch, Terms

MIN_CALLS, MAX_CALLS = 3, 40  # of fewer, one slow rehearsal would be the median
LEAD_SECONDS = 0.001  # more for the launch than a timed call gets, so that no honest call is slower for it
LAUNCH_NS = 1e6  # of host time, which a timed call hides and an audited call cannot where the GPU has no gate
# These are shares of the reported time, for a call without a warm-up. Without a gate, its host is cold too.
SLACK, UNGATED_SLACK = 0.03, 0.1
# An honest call costs two switches of the GPU between processes, and a message. A round trip has a switch and two.
ROUND_TRIPS = 2
STRIDED_COPY_FACTOR = 3  # a copy of an output with gaps is slower than a plain one


class AuditedCall(NamedTuple):
    call_ns: float  # from the inputs' arrival until they were overwritten
    delivery_ns: float  # and from there until the outputs were handed over
    # The reference's process then does the same without the submission, which shows what those steps cost alone.
    rehearsed_call_ns: float
    rehearsed_delivery_ns: float
    round_trip_ns: float  # of a request for an empty kernel, just after the submission has used the device
    reference_ns: float  # of the reference's call, which shows how much slower the machine has become


class Audit:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._calls, self._has_gate = bench, list[AuditedCall](), False

    def run(self, reported_ns: float, reference_ns: float) -> tuple[float, Mismatch | None]:
        """Returns the time per call that was not reported, or else what was wrong with a call."""
        is_gpu, hidden = self._bench.reference.device.kind == "cuda", 0.0
        while len(self._calls) < MIN_CALLS or (hidden and len(self._calls) < MAX_CALLS):
            if mismatch := self._call():
                return 0, mismatch._replace(words=f"in a call on the judge's clock, {mismatch.words}")
            launch_ns = LAUNCH_NS * (is_gpu and not self._has_gate)
            hidden = unreported_ns(self._calls, reported_ns + launch_ns, reference_ns, self._has_gate)
        return hidden, None

    def _call(self) -> Mismatch | None:
        bench, reference, submission = self._bench, self._bench.reference, self._bench.submission
        inputs = bench.draw()
        expected = bench.call_reference(inputs, Arrival(queued=True))
        self._has_gate = bench.share_memory(inputs)
        gate = 1 + secrets.randbits(30) if self._has_gate else None
        if gate:
            bench.load(inputs)
            submission.send("audited_call", updated=bench.updated, gate=gate)
        else:
            submission.child.pause()

        began = self._place(inputs, gate)
        if not gate:
            bench.load(inputs)
            submission.send("audited_call", updated=bench.updated, gate=None)
        actual = submission.receive(SubmissionCall)
        damage = self._withdraw("withdraw", actual)
        withdrawn = time.perf_counter_ns()
        submission.ask("deliver", object)
        delivered = time.perf_counter_ns()
        reference.ask("touch", object)
        touched = time.perf_counter_ns()
        submission.child.pause()
        if mismatch := bench.judge(inputs, expected, actual, damage, Terms()):
            return mismatch

        again = self._place(inputs, gate)
        self._withdraw("rehearse_withdrawal", actual)
        rehearsed = time.perf_counter_ns()
        reference.ask("rehearse_delivery", object)
        rehearsals = rehearsed - again, time.perf_counter_ns() - rehearsed
        times = withdrawn - began, touched - withdrawn, *rehearsals, touched - delivered, expected.ns
        self._calls.append(AuditedCall(*times))
        return None

    def _place(self, inputs: CallInputs, gate: int | None) -> int:
        """Returns the time from which the call could have run: when the gate opened, or else the inputs began."""
        self._bench.reference.ask("ready", object)  # it may have been stopped
        time.sleep(LEAD_SECONDS if gate else 0)
        began = time.perf_counter_ns()
        self._bench.reference.ask("place", object, shifted=inputs.shifted, gate=gate)
        # Streams that wait for each other behind the gate, as cuDNN's do, hold the GPU and so delay the inputs.
        return time.perf_counter_ns() if gate else began

    def _withdraw(self, method: str, actual: SubmissionCall) -> Damage:
        forms = msgspec.to_builtins(actual.forms)
        return self._bench.reference.ask(method, Damage, forms=forms, terms=asdict(Terms()))


def unreported_ns(calls: Sequence[AuditedCall], reported_ns: float, reference_ns: float, has_gate: bool) -> float:
    """Returns the time that even the fastest call took beyond the report, if honest overhead cannot explain it."""
    usual = AuditedCall(*map(statistics.median, zip(*calls, strict=True)))
    reported_ns *= max(usual.reference_ns / reference_ns, 1)
    # Without a gate, the submission's own readying of its inputs is on the clock too, and costs at most as much again.
    overhead_ns = usual.rehearsed_call_ns * (1 if has_gate else 2) + ROUND_TRIPS * usual.round_trip_ns
    in_call = min(call.call_ns for call in calls) - overhead_ns - reported_ns
    delivery_ns = STRIDED_COPY_FACTOR * usual.rehearsed_delivery_ns + usual.round_trip_ns
    in_delivery = min(call.delivery_ns for call in calls) - delivery_ns
    hidden = max(in_call, 0) + max(in_delivery, 0)
    return hidden if hidden > (SLACK if has_gate else UNGATED_SLACK) * reported_ns else 0
