"""The rules on launches that no recording has."""

import dataclasses
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelscope_analysis.counters.measures import Measures
from kernelscope_analysis.counters.occupancy import limiter
from kernelscope_analysis.counters.units import UNITS, bottleneck
from kernelscope_analysis.counters.verdict import find_causes, open_questions

IDLE = dict.fromkeys(UNITS.keys() - {"compute", "memory"}, 0.05) | {"fp64": 0}


def launch(busy=None, **fields):
    usual = {"kernel": "k(float*)", "duration_ns": 1e6, "blocks": 1e5, "threads_per_block": 256, "processors": 132}
    return Measures(**usual | {"warp_size": 32, "busy": IDLE | (busy or {})} | fields)


def causes(measures):
    return [cause.cause for cause in find_causes([(measures, 1)])]


def test_waste_that_a_cache_absorbs_at_the_dram_roof_is_no_cause():
    strided = {"sectors": 3e6, "ideal_sectors": 1e6, "traffic": {"DRAM": 32e6, "L2": 32e6}}
    assert causes(launch({"dram": 0.85, "l2": 0.85, "l1": 0.5}, **strided)) == []
    assert causes(launch({"dram": 0.85, "l2": 0.85}, **strided | {"traffic": {"DRAM": 96e6}})) == ["uncoalesced_access"]


def test_a_gain_stops_at_the_next_roof():
    [cause] = find_causes(
        [(launch({"shared": 0.9, "l1": 0.9, "dram": 0.4}, shared_cycles=32, ideal_shared_cycles=1), 1)]
    )
    assert cause.speedup == pytest.approx(2, rel=0.01)
    assert cause.speedup_range[1] <= 1 / 0.4


def test_a_cause_in_some_launches_is_priced_over_all():
    [cause] = find_causes([(launch(blocks=33), 0.5), (launch(), 0.5)])
    assert cause.speedup == pytest.approx(1 / (0.5 + 0.5 / 4))


@pytest.mark.parametrize(
    ("kernel", "rate", "expected"),
    [
        ("k(double*)", 1 / 2, []),
        ("k(double*)", 1 / 64, ["fp64_use"]),
        ("k(float*)", 1 / 2, ["fp64_use"]),
        ("double_buffered(float*)", 1 / 2, ["fp64_use"]),
        ("void k<double>(float*, T1*)", 1 / 2, []),
        ("ampere_dgemm_64x64_nn", 1 / 2, []),
        ("k", 1 / 2, []),
    ],
)
def test_fp64_is_a_cause_where_it_is_an_accident_or_the_gpu_is_slow_at_it(kernel, rate, expected):
    assert causes(launch({"fp64": 0.9, "issue": 0.45, "special": 0}, kernel=kernel, fp64_rate=rate)) == expected


def test_contended_atomics_explain_their_scattered_accesses():
    scattered = launch({"l1": 0.6}, sectors=8e6, ideal_sectors=1e6, traffic={"DRAM": 32e6})
    assert causes(scattered) == ["uncoalesced_access"]
    assert causes(dataclasses.replace(scattered, atomic_busiest=0.4, atomic_total=3)) == ["atomic_contention"]


def test_atomics_spread_over_much_memory_do_not_contend():
    assert causes(launch(atomic_busiest=0.3, atomic_total=25, sectors=1e6, traffic={"DRAM": 64e6})) == []


def test_shared_atomics_explain_the_lanes_that_their_retries_lose():
    retrying = {"active_lanes": 0.5, "shared_atomics": 1e6, "shared_atomic_cycles": 2e6, "shared_cycles": 3e6}
    assert causes(launch({"issue": 0.7, "shared": 0.7}, **retrying)) == ["atomic_contention"]


def test_tensor_kernels_may_run_few_warps():
    few = {"theoretical_occupancy": 0.125, "waves": 4, "block_limit": {"registers": 1, "warps": 8}}
    assert causes(launch(**few)) == ["low_occupancy"]
    assert causes(launch({"tensor": 0.45}, **few)) == []


def test_a_brief_kernel_may_have_one_block():
    assert causes(launch(blocks=1, duration_ns=4000)) == []


def test_the_block_limit_is_blamed_before_shared_memory_that_was_sized_to_it():
    assert limiter(launch(block_limit={"shared memory": 32, "block size": 32, "warps": 64})) == "block size"
    assert limiter(launch(block_limit={"shared memory": 8, "block size": 32, "warps": 8})) is None


@pytest.mark.parametrize(
    ("compute", "memory", "kind"),
    [(0.35, 0.9, "bandwidth"), (0.7, 0.5, "compute"), (0.7, 0.65, "balanced"), (0.5, 0.5, "latency")],
)
def test_bottleneck_classes(compute, memory, kind):
    assert bottleneck(Measures(busy={"compute": compute, "memory": memory}), is_cleared=True).kind == kind


@pytest.mark.parametrize(("vendor", "tool"), [("nvidia", "ncu"), ("amd", "rocprofv3")])
def test_with_no_metrics_every_question_is_open(vendor, tool):
    questions = open_questions(Measures(vendor=vendor))
    assert causes(Measures(vendor=vendor)) == []
    assert len(questions) == 11
    assert all(question.how.startswith(tool) for question in questions)


amounts = st.sampled_from([0, 1e-3, 0.3, 1, 32, 1e6])
scalars = {field.name: amounts for field in dataclasses.fields(Measures) if field.type is float}
shares = st.dictionaries(st.sampled_from(sorted(UNITS)), st.sampled_from([0, 0.05, 0.5, 1]))
limits = st.dictionaries(st.sampled_from(["warps", "registers", "shared memory", "block size"]), amounts)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.fixed_dictionaries({"busy": shares}, optional=scalars | {"block_limit": limits}))
def test_any_metric_may_be_missing_or_zero(fields):
    for cause in find_causes([(Measures(kernel="k(float*)", **fields), 1)]):
        assert 1 <= cause.speedup_range[0] <= cause.speedup <= cause.speedup_range[1] < math.inf
        assert "nan" not in " ".join(cause.evidence)
