"""What holds the peak, and the peak after each fix, against what an H100 measured."""

import gzip
import json

import pytest

from kernelscope_analysis import analyze
from kernelscope_analysis.memory.layers import find_layers
from tests.analysis.memory.snapshots import MB, MEASURED, analysis_of, causes, content_of, held, job, loaded, memory_of
from tests.analysis.recorded import trace
from tests.shared import shared

FIXES = {
    "bert": "half_batch double_batch recomputation chunked_loss smaller_micro_batch mixed_precision fused_optimizer",
    "out_of_memory": "recomputation smaller_micro_batch mixed_precision",
    "cpp_stacks": "double_batch recomputation fused_optimizer",
}


@pytest.mark.parametrize("name", ["bert", "cpp_stacks", "wrapped", "inference"])
def test_the_peak_is_the_one_that_pytorch_counted(name):
    memory = memory_of(name)
    assert memory.peak_bytes == pytest.approx(MEASURED[name]["plain"], rel=0.01)
    assert sum(held(memory).values()) == memory.peak_bytes == max(memory.allocated_bytes) <= memory.peak_reserved_bytes


@pytest.mark.parametrize(("name", "fix"), [(name, fix) for name, fixes in FIXES.items() for fix in fixes.split()])
def test_a_predicted_peak_is_near_the_measured_one(name, fix):
    assert memory_of(name).predicted_peak_bytes[fix] == pytest.approx(MEASURED[name][fix], rel=0.07)


def test_the_largest_batch_ran_and_one_15_percent_larger_did_not():
    own, *others = memory_of("bert").largest_batch
    assert int(16 * own.factor) <= MEASURED["bert"]["largest_batch"] < 1.15 * int(16 * own.factor)
    assert [each.factor for each in others] == sorted(each.factor for each in others)


def test_parameters_and_state_are_found_by_their_sizes_as_the_recorder_labels_them():
    snapshot = loaded("bert")
    del snapshot["kernelscope"]
    inferred, labelled = analysis_of(snapshot).report.memory, memory_of("bert")
    assert held(inferred) == pytest.approx(held(labelled), abs=MB)
    assert held(labelled)["optimizer_state"] == 2 * held(labelled)["parameters"]
    assert "mixed_precision" not in causes(inferred)  # only the labels show that the model is in FP32


def test_the_peak_is_split_by_module_and_by_line():
    memory = memory_of("bert")
    assert any(each.label.endswith("BertIntermediate › Linear") for each in memory.by_module)
    assert any(each.label.startswith("transformers/models/bert/modeling_bert.py(") for each in memory.by_source)
    assert memory.largest[0].bytes == pytest.approx(16 * 128 * 30522 * 4, abs=512)  # the logits


def test_a_fix_that_only_exposes_the_next_peak_is_not_offered():
    memory = memory_of("cpp_stacks")
    assert (memory.peak_phase, causes(memory)) == ("optimizer step", ["fused_optimizer"])
    assert "moves to the backward pass" in memory.findings[0].evidence[-1]


def test_the_plan_finds_a_fix_that_matters_only_after_others():
    memory = memory_of("wrapped")
    assert "fused_optimizer" in [each.cause for each in memory.plan]
    assert "fused_optimizer" not in causes(memory)


def test_only_data_parallel_ranks_are_told_to_shard_the_optimizer():
    sharded = analysis_of(*[content_of("data_parallel")] * 2).report.memory.predicted_peak_bytes["sharded_optimizer"]
    assert sharded == pytest.approx(MEASURED["data_parallel"]["sharded_optimizer"], rel=0.01)
    assert "sharded_optimizer" not in causes(memory_of("data_parallel"))
    assert "sharded_optimizer" not in causes(analysis_of(*[content_of("cpp_stacks")] * 2).report.memory)


def test_a_trace_gives_the_split_the_batch_and_the_cost_in_time():
    report = analyze(trace("options/stacks_and_memory")).report
    events = json.loads(gzip.decompress(trace("options/stacks_and_memory").read_bytes()))["traceEvents"]
    first = min((each for each in events if each["name"] == "aten::linear"), key=lambda each: each["ts"])
    memory, best = report.memory, report.memory.findings[0]
    assert memory.batch == first["args"]["Input Dims"][0][0]
    assert held(memory)["optimizer_state"] == 2 * held(memory)["parameters"]
    assert best.cause == "recomputation"
    assert 1.1 < best.step_ms_after / report.step.real_ms < 1.5  # a forward pass is about a third of a step
    assert not report.leads_with_memory


def test_a_snapshot_that_ends_before_the_peak_gives_way_to_the_trace():
    recorded = trace("options/stacks_and_memory").read_bytes()
    peaks = [analysis_of(recorded, job(activations=mb * MB).snapshot()).report.memory.peak_bytes for mb in (1000, 3000)]
    assert peaks == pytest.approx([analysis_of(recorded).report.memory.peak_bytes, 3200 * MB], rel=1e-3)


def test_a_snapshot_beside_its_trace_prices_recomputation_in_bytes_and_in_time():
    folder = shared("recordings/memory")
    measured = json.loads((folder / "recomputation.json").read_text())
    memory = analyze([folder / "training.pickle.gz", folder / "training.pt.trace.json.gz"]).report.memory
    finding = memory.findings[causes(memory).index("recomputation")]
    assert finding.peak_bytes_after == pytest.approx(measured["peak_allocated_mb"] * MB, rel=0.01)
    assert finding.step_ms_after == pytest.approx(measured["step_ms"], rel=0.05)


@pytest.mark.parametrize(
    ("paths", "layers"),
    [
        ("e La Lb La Lb La Lb h", [(1, 3), (3, 5), (5, 7)]),
        ("SsLa SsLb SsLa SsLb St SsLa SsLb SsLa SsLb St", [(0, 2), (2, 4), (5, 7), (7, 9)]),
        ("a b a c", []),
    ],
    ids=["a loop", "layers in stages", "an expression over two lines"],
)
def test_layers_are_the_calls_that_repeat(paths, layers):
    calls = [tuple(path) for path in paths.split()]
    assert find_layers(calls, [len(path) ** 3 for path in calls]) == layers
