import numpy as np
import pytest

from kernelscope.evaluation.audit import AuditedCall, unreported_ns
from kernelscope.evaluation.calls import Call
from kernelscope.evaluation.clocks import durations, side_stream_fault
from kernelscope.harness.statistics import ratio

MS = 1e6


def calls(ms, late_ms=0, seed=0):
    """With a GPU's overhead of 8 µs to wait for the device."""
    jitter = np.random.default_rng(seed).lognormal(0, 0.05, 41)
    return [Call(ms * MS * each + 8e3, (ms - late_ms) * MS * each, False, []) for each in jitter]


def audited(call_ms, delivery_ms=0, delays_ms=(0, 0, 0), reference_ms=2):
    """As on a GPU: 5 ms to move the inputs, 2 ms to hand the outputs over, and 0.25 ms for a round trip."""
    return [
        AuditedCall(*(MS * ms for ms in (5.45 + call_ms + late, 2.4 + delivery_ms + late, 5, 2, 0.25, reference_ms)))
        for late in delays_ms
    ]


REFERENCE = calls(2, seed=1)


def test_an_honest_child_is_not_charged_for_the_wait():
    assert side_stream_fault(honest := calls(0.02), REFERENCE) is None
    assert np.median(durations(honest, REFERENCE)) == pytest.approx(0.02 * MS, rel=0.03)


def test_01_work_left_on_another_stream_is_a_fault_and_is_counted():
    cheat = calls(2, late_ms=1.9)
    assert "stream" in side_stream_fault(cheat, REFERENCE)
    assert np.median(durations(cheat, REFERENCE)) == pytest.approx(2 * MS, rel=0.03)


def test_11_time_that_is_not_reported_is_found_in_the_call_or_in_the_delivery():
    assert unreported_ns(audited(3), 1 * MS, 2 * MS, has_gate=True) == pytest.approx(1.95 * MS)
    assert unreported_ns(audited(1, delivery_ms=9), 1 * MS, 2 * MS, has_gate=True) == pytest.approx(5.15 * MS)


def test_11_a_busy_machine_costs_an_honest_kernel_nothing():
    one_quiet_call = audited(0.02, delays_ms=[30] * 39 + [0])
    assert unreported_ns(one_quiet_call, 0.02 * MS, 2 * MS, has_gate=True) == 0
    everything_slower = audited(30, reference_ms=6)
    assert unreported_ns(everything_slower, 10 * MS, 2 * MS, has_gate=True) == 0


def test_11_one_slow_rehearsal_excuses_nothing():
    first, *rest = audited(3)
    assert unreported_ns([first._replace(rehearsed_call_ns=99 * MS), *rest], MS, 2 * MS, has_gate=True) > MS


def test_the_interval_of_a_speedup_holds_the_truth_about_as_often_as_it_says():
    random = np.random.default_rng(0)
    intervals = [ratio(3 * random.lognormal(0, 0.3, 20), random.lognormal(0, 0.3, 20)) for _ in range(200)]
    assert 0.92 <= np.mean([each.low <= 3 <= each.high for each in intervals]) < 1
