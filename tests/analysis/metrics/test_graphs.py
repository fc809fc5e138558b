"""The kernels that a graph replays get their operators from its capture, or else by inference."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelscope_analysis import InputError, analyze
from kernelscope_analysis.profile import ABSENT
from tests.analysis.machine import Machine
from tests.analysis.recorded import finding, trace
from tests.shared import shared

WIDTH, HEADS = 2048, 16


def decoder(tokens, layers=3, hidden=8192):
    """Yields each launch's operator, shapes, kernel, blocks and microseconds. GEMMs change their kernel with size."""
    tile = "128x128" if tokens > 64 else "64x64"

    def linear(k, n):
        return "aten::mm", [[tokens, k], [k, n]], f"nvjet_tst_{tile}_k{k}", n // 64, 10 + k * n / 1e6

    for _ in range(layers):
        yield "_C::rms_norm", [[tokens, WIDTH], [tokens, WIDTH], [WIDTH]], "rms_norm_kernel", tokens, 3
        yield linear(WIDTH, 3 * WIDTH)
        heads = [[tokens, HEADS, 128], [tokens, 4, 128], [tokens, 4, 128]]
        yield "vllm::unified_attention_with_output", heads, "flash_fwd_kernel", tokens, 50
        yield linear(WIDTH, hidden)
        yield "aten::gelu", [[tokens, hidden]], "void at::native::vectorized_elementwise_kernel<4, Gelu>", tokens * 8, 3
        yield linear(hidden, WIDTH)


class GraphMachine(Machine):
    def operator(self, name, dims):
        return self.range(name, "cpu_op", **{"Input Dims": dims, "Input type": ["c10::BFloat16"] * len(dims)})

    def eager(self, model):
        with self.range("nn.Module: Decoder_0", "python_function"):
            for operator, dims, kernel, blocks, us in model:
                with self.operator(operator, dims):
                    self.launch(kernel, us, grid=[blocks, 1, 1], block=[128, 1, 1])
        return self

    def call(self, name, **args):
        self.event("cuda_runtime", name, self.now, self.now + 2, **args)
        self.now += 3

    def capture(self, model):
        self.call("cudaStreamBeginCapture")
        with self.range("nn.Module: Decoder_0", "python_function"):
            for operator, dims, *_ in model:
                with self.operator(operator, dims):
                    self.event("cuda_driver", "cuLaunchKernel", self.now + 0.5, self.now + 1)
                    self.call("cudaLaunchKernel")
        self.call("cudaStreamEndCapture")
        return self

    def replay(self, model, label="ProfilerStep#{}", order=None, with_ids=False, count=3):
        """`order` lists the nodes as they run. Those that are out of place run in a second stream."""
        nodes = list(model)
        for step in range(count):
            with self.range(label.format(step)):
                self.starts.append(self.now)
                self.call("cudaGraphLaunch", correlation=len(self.starts))
                for position, node in enumerate(order or range(len(nodes))):
                    _, _, kernel, blocks, us = nodes[node]
                    start = max(self.now + 5, self.free.get(7, 0) + 1)
                    self.free[7], stream = start + us, 8 if node > position and len(order) == len(nodes) else 7
                    args = {"stream": stream, "grid": [blocks, 1, 1], "block": [128, 1, 1], "device": 0}
                    args |= {"graph node id": (2 << 32) + node} if with_ids else {}
                    self.event("kernel", kernel, start, start + us, stream, correlation=len(self.starts), **args)
                self.sync()
        return self


def later(**header):
    machine = GraphMachine(**header)
    machine.now = 1e7
    return machine


def analyze_all(folder, *machines):
    return analyze([machine.save(folder / f"{index}.json") for index, machine in enumerate(machines)])


def decode(tokens, cached=0):
    sums = f"sq{tokens}sk{cached}sqsq{tokens}sqsk{cached}" if cached else tokens
    return f"execute_context_0(0)_generation_{tokens}({sums})"


def replayed(analysis, count):
    """Returns the operator and the tensors' shapes of the last replayed kernels, in the order that they ran."""
    timeline = analysis._evidence.timeline
    sites, rows = timeline.sites, np.flatnonzero(timeline.in_graph)[-count:]
    return [(sites.strings[sites.operator[row]], [list(each.dims) for each in sites.tensors(row)]) for row in rows]


def truth(model):
    return [(operator, dims) for operator, dims, *_ in model]


def up_projection(report):
    return next(spot for spot in report.groups["operator"] if "2048×8192" in spot.name)


def lacks(report):
    return {gap.key for gap in report.missing}


def test_a_capture_trace_gives_operators_shapes_and_modules_and_adds_nothing_to_the_totals(tmp_path):
    capture, run = GraphMachine().eager(decoder(8)).capture(decoder(8)), later().replay(decoder(8))
    alone, analysis = run.analyze(tmp_path).report, analyze_all(tmp_path, capture, run)
    report, spot = analysis.report, up_projection(analysis.report)
    assert replayed(analysis, 18) == truth(decoder(8))
    assert (report.totals, report.step.real_ms, report.ranks) == (alone.totals, alone.step.real_ms, None)
    assert (spot.is_captured, spot.is_inferred) == (True, False)
    assert spot.roof.tflops == pytest.approx(2 * 8 * 2048 * 8192 / (10 + 2048 * 8192 / 1e6) / 1e6, rel=1e-3)
    assert [(module.name, module.share) for module in report.modules] == [("Decoder", pytest.approx(1))]
    assert lacks(alone) - lacks(report) == {"capture", "shapes", "stacks"}
    assert not report.warnings


def test_a_capture_counts_in_the_same_trace_but_only_for_later_launches(tmp_path):
    analysis = GraphMachine().replay(decoder(4), count=1).capture(decoder(8)).replay(decoder(8)).analyze(tmp_path)
    assert analysis._evidence.timeline.sites.is_captured.tolist() == [False] * 18 + [True] * 54


def test_a_step_is_padded_to_the_next_captured_size(tmp_path):
    capture = GraphMachine().capture(decoder(32)).capture(decoder(16)).capture(decoder(8))
    assert replayed(analyze_all(tmp_path, capture, later().replay(decoder(16), decode(11))), 18) == truth(decoder(16))


def test_the_range_around_a_capture_names_its_size(tmp_path):
    def experts(tokens):
        return [("vllm::moe_forward", [[tokens, WIDTH]], "fused_moe_kernel", tokens, 20)] * 4

    capture = GraphMachine()
    for size in (32, 16, 8):
        with capture.range(f"capture_{size}_FULL"), capture.range("## Call CompiledFxGraph ##"):
            capture.capture(experts(size))
    assert replayed(analyze_all(tmp_path, capture, later().replay(experts(16), decode(11))), 4) == truth(experts(16))


@pytest.mark.parametrize(("label", "shapes"), [(decode(4), "4×2048, 2048×8192 bf16"), ("step {}", "2048×8192 bf16")])
def test_captures_of_other_sizes_give_the_weights_but_not_the_token_count(tmp_path, label, shapes):
    capture = GraphMachine().capture(decoder(32)).capture(decoder(16))
    spot = up_projection(analyze_all(tmp_path, capture, later().replay(decoder(4), label)).report)
    assert (spot.shapes, spot.is_inferred, spot.is_captured) == (shapes, True, False)


def test_one_capture_is_not_taken_for_two_graphs(tmp_path):
    run = later().replay(decoder(4)).replay(decoder(8))
    assert up_projection(analyze_all(tmp_path, GraphMachine().capture(decoder(8)), run).report).is_inferred


def test_the_capture_of_another_model_is_not_used(tmp_path):
    nodes = list(decoder(8))
    report = analyze_all(tmp_path, GraphMachine().capture(nodes[1:] + nodes[:1]), later().replay(nodes)).report
    assert not any(spot.operator for spot in report.hotspots)
    assert "0.json is taken as a trace of graph captures" in report.warnings[0]


def test_each_rank_gets_its_own_capture_or_else_the_first(tmp_path):
    def rank(number):
        return {"distributedInfo": {"rank": number, "world_size": 3}}

    captures = [GraphMachine(**rank(number)).capture(decoder(8)) for number in (0, 1)]
    analysis = analyze_all(tmp_path, *captures, *(later(**rank(number)).replay(decoder(8)) for number in range(3)))
    sources = [[each.source for each in profile.captures] for profile in analysis.profiles]
    assert sources == [["0.json"], ["1.json"], ["0.json"]]


def test_a_run_that_captures_is_no_capture_trace_of_an_eager_run(tmp_path):
    with pytest.raises(InputError, match="separate recordings"):
        analyze_all(tmp_path, GraphMachine().capture(decoder(8)).replay(decoder(8)), later().eager(decoder(8)))


@pytest.mark.parametrize("with_ids", [True, False])
def test_parallel_branches_are_ordered_by_node_id_or_else_marked_as_inferred(tmp_path, with_ids):
    order, nodes = [0, 1, 2, 4, 3, *range(5, 18)], truth(decoder(8))
    analysis = GraphMachine().capture(decoder(8)).replay(decoder(8), order=order, with_ids=with_ids).analyze(tmp_path)
    found, sites = replayed(analysis, 18), analysis._evidence.timeline.sites
    assert found == [nodes[node] if with_ids or node not in (3, 4) else ("", []) for node in order]
    assert (sites.is_captured.any(), sites.is_inferred.any()) == (with_ids, not with_ids)


@settings(max_examples=10)
@given(st.integers(0, 119))
def test_a_lost_kernel_never_shifts_the_others(tmp_path_factory, lost):
    nodes = list(decoder(8, layers=20))
    order = [node for node in range(120) if node != lost]
    run = GraphMachine().capture(nodes).replay(nodes, order=order, count=2)
    found = replayed(run.analyze(tmp_path_factory.mktemp("lost")), 119)
    paired = [(each, truth(nodes)[node]) for each, node in zip(found, order, strict=True) if each[0]]
    assert len(paired) > 110
    assert all(each == right for each, right in paired)


def test_an_eager_run_of_the_same_kernels_and_grids_gives_inferred_shapes(tmp_path):
    analysis = GraphMachine().eager(decoder(8)).replay(decoder(8)).analyze(tmp_path)
    assert replayed(analysis, 18) == truth(decoder(8))
    assert up_projection(analysis.report).is_inferred
    assert analysis.report.modules[0].is_inferred
    assert {caller.is_inferred for caller in analysis.report.hotspots[0].callers} == {True, False}


@pytest.mark.parametrize(("label", "first"), [(decode(8), [[8, 2048]]), ("step {}", [])])
def test_a_prefill_lends_its_weights_and_never_its_token_count(tmp_path, label, first):
    analysis = GraphMachine().eager(decoder(512)).replay(decoder(8), label).analyze(tmp_path)
    found, roofline = replayed(analysis, 18), analysis._evidence.roofline
    assert [operator for operator, _ in found] == [operator for operator, _ in truth(decoder(8))]
    assert found[3] == ("aten::mm", [*first, [2048, 8192]])
    assert not any(512 in shape for _, shapes in found for shape in shapes)
    assert roofline.bytes[-1] == pytest.approx(8192 * 2048 * 2, rel=0.01)
    assert roofline.modelled[-1] == bool(first)


def test_a_larger_model_lends_no_weights_to_a_draft_model(tmp_path):
    run = GraphMachine().eager(decoder(512, layers=6)).replay(decoder(8, hidden=1024), decode(8))
    assert not any(shapes for _, shapes in replayed(run.analyze(tmp_path), 18))


def test_attention_costs_what_the_range_of_its_step_says_unless_it_has_a_window(tmp_path):
    nodes = list(decoder(8))
    nodes[2] = (*nodes[2][:4], 20)
    roofline = GraphMachine().capture(nodes).replay(nodes, decode(8, 16000)).analyze(tmp_path)._evidence.roofline
    assert roofline.flops[8] == 4 * HEADS * 128 * 16000
    assert roofline.bytes[8] == 2 * (2 * 16000 * 4 * 128 + 2 * 8 * HEADS * 128)
    assert not roofline.covered[2]


@pytest.mark.parametrize("label", [decode(8), decode(8, 10**7)])
def test_attention_has_no_cost_without_lengths_or_with_more_than_its_time_allows(tmp_path, label):
    analysis = GraphMachine().capture(decoder(8)).replay(decoder(8), label).analyze(tmp_path)
    assert not analysis._evidence.roofline.covered[analysis._evidence.timeline.is_kind("attention")].any()


def as_graph(path, folder):
    """Rewrites an eager recording: its last step's host events are the capture, and each step's work one launch."""
    document = json.loads(gzip.decompress(path.read_bytes()))
    events = sorted((each for each in document["traceEvents"] if each.get("ph") == "X"), key=lambda each: each["ts"])
    steps = [each for each in events if each["name"].startswith("ProfilerStep") and each["cat"] == "user_annotation"]
    step = max(steps, key=lambda each: each["ts"])
    host = [each for each in events if step["ts"] < each["ts"] < step["ts"] + step["dur"]]
    host = [each for each in host if each["cat"] in ("cpu_op", "cuda_runtime", "cuda_driver", "user_annotation")]
    ids = {each["args"].get("correlation") for each in host}
    kernels = [each for each in events if each["cat"] == "kernel" and each["args"]["correlation"] in ids]
    nodes = [(0, 0, each["name"], each["args"]["grid"][0], each["dur"]) for each in kernels]
    capture = GraphMachine(device=document["deviceProperties"][0])
    capture.events = host
    for name, capture.now in (("Begin", step["ts"]), ("End", step["ts"] + step["dur"])):
        capture.call(f"cudaStream{name}Capture")
    return analyze_all(folder, capture, GraphMachine(device=document["deviceProperties"][0]).replay(nodes))


@pytest.mark.parametrize("case", ["launch_bound", "misaligned_gemm", "unfused_optimizer"])
def test_a_graph_of_a_real_recording_gets_the_kernels_findings_and_none_about_launches(tmp_path, case):
    eager, graph = (
        analyze(trace(f"cases/{case}/before")).report,
        as_graph(trace(f"cases/{case}/before"), tmp_path).report,
    )
    assert {spot.name: spot.operator for spot in graph.hotspots} == {
        spot.name: spot.operator for spot in eager.hotspots
    }
    assert graph.modelled_share == pytest.approx(eager.modelled_share, abs=0.02)
    assert not {"launch_overhead", "host_work"} & {each.cause for each in graph.findings + graph.minor_findings}
    assert case == "launch_bound" or finding(graph, case)


def test_vllm_s_capture_trace_gives_its_decode_step_operators():
    files = ("corpus/amd/torch_vllm_graph_decode.json.gz", "field/workloads/vllm_graph_capture.json.xz")
    analysis = analyze(map(shared, files))
    timeline = analysis._evidence.timeline
    assert analysis.report.totals.kernels == 425
    assert (timeline.sites.operator[timeline.in_graph] != ABSENT).all()
    spots = {spot.short_name: spot for spot in analysis.report.hotspots}
    # Half of gpt-oss's layers attend to all 55,086 cached tokens, with 8 heads of 64, and half have a window.
    full, windowed = spots["kernel_unified_attention_3d"], spots["kernel_unified_attention_2d"]
    assert (full.operator, windowed.roof) == ("vllm::unified_attention_with_output", None)
    layer_ns = (full.total_ns + spots["reduce_segments"].total_ns) / 12
    assert full.roof.gb_s == pytest.approx(2 * 55086 * 8 * 64 * 2 / layer_ns, rel=0.02)
