"""XPlane files and their JSON, of GPUs and TPUs."""

import json
import lzma

import numpy as np
import pytest

from kernelscope_analysis import InputError, Options, analyze
from kernelscope_analysis.profile import Direction, Work
from kernelscope_analysis.readers import read
from kernelscope_analysis.readers.parsing import protobuf
from tests.analysis.readers import samples
from tests.analysis.readers.accelerator_samples import plane, space, xplane
from tests.analysis.readers.samples import RECORDINGS, read_one, totals, write
from tests.shared import shared

XPLANE, JSON = RECORDINGS / "formats/jax.xplane.pb.xz", RECORDINGS / "formats/jax.trace.json.xz"


@pytest.fixture(scope="module")
def recorded():
    return analyze(XPLANE).report


def test_an_xplane_file_and_its_json_agree(recorded):
    [one], [other] = read([XPLANE]), read([JSON])
    for table in ("gpu", "calls"):
        rows = [
            sorted(zip(own.start_ns, own.duration_ns, map(profile.strings.get, own.name), strict=True))
            for profile in (one, other)
            for own in [getattr(profile, table)]
        ]
        assert rows[0] == rows[1]
    from_json = analyze(JSON).report
    assert recorded.totals == from_json.totals
    assert recorded.step.count == from_json.step.count == 5
    assert recorded.step.real_ms == pytest.approx(from_json.step.real_ms)
    assert recorded.warnings == []


def test_the_compiled_program_gives_the_roofline(recorded):
    assert recorded.device == "NVIDIA H100 80GB HBM3"
    spots = {spot.name: spot for spot in recorded.hotspots}
    gemm, update = spots["gemm_fusion_dot_general_8"], spots["wrapped_subtract"]
    assert gemm.shapes == "2048×4096, 4096×4096 bf16"
    assert gemm.roof.tflops == pytest.approx(2 * 2048 * 4096**2 * gemm.calls / gemm.total_ns / 1e3)
    assert update.roof.gb_s == pytest.approx(3 * 2 * 4096**2 * update.calls / update.total_ns)
    assert (gemm.roof.limit, update.roof.limit) == ("compute", "memory")


def test_jax_gets_its_own_fix_and_no_phase_is_guessed(recorded):
    [finding] = recorded.findings
    assert finding.cause == "input_stall"
    assert "jax.device_put" in finding.code
    assert "torch" not in json.dumps([each.how for each in recorded.missing])
    assert recorded.phases == []


def test_a_json_that_stops_early_gives_way_to_its_xplane_file(tmp_path):
    trace = json.loads(lzma.decompress(JSON.read_bytes()))
    trace["traceEvents"] = [event for event in trace["traceEvents"] if event.get("ts", 0) < 45_000]
    [profile] = read([*write(tmp_path, {"early": json.dumps(trace)}), XPLANE])
    assert (profile.format, totals(profile)[0], profile.warnings) == ("XPlane profile", 100, [])


def test_a_line_is_decoded_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(protobuf, "CHUNK_BYTES", 300)
    assert totals(read_one(tmp_path, xplane(samples.NUMBERED))) == (samples.COUNT, samples.TOTAL_NS)


def test_a_run_on_the_cpu_is_refused_without_advice_for_a_vendor(tmp_path):
    with pytest.raises(InputError, match="holds no work of a GPU or a TPU"):
        read_one(tmp_path, space(plane("/host:CPU", {"python3": [("PjitFunction(f)", 0, 1000)]})))


def tpu(number):
    matmul = {
        "text": "%fusion.1 = bf16[1024,1024]{1,0} fusion(bf16[1024,4096]{1,0} %a, bf16[4096,1024]{1,0} %b)",
        "hlo_category": "convolution fusion",
        "model_flops": 10**10,
        "bytes_accessed": 9 * 10**6,
        "memory_access_breakdown": b"\n\x06\x10\x01\x18\xc0\x84\x3d\n\x07\x10\x03\x18\x80\xa4\xe8\x03",  # 1 MB in HBM
    }
    described = {
        "fusion.1": matmul | {"tf_op": "jit(train)/jit(main)/jvp(encoder)/dense/dot_general:", "source": "model.py:12"},
        "fusion.2": matmul | {"tf_op": "jit(train)/jit(main)/transpose(jvp(encoder))/dense/dot_general:"},
        "while.3": {"hlo_category": "while"},
        "copy-done": {"hlo_category": "copy-done", "text": "%copy-done = f32[8]{0:S(5)} copy-done(f32[8]{0} %x)"},
        "all-reduce.4": {"hlo_category": "all-reduce", "bytes_accessed": 10**6},
    }
    step = [("while.3", 0, 150), ("fusion.1", 0, 50), ("fusion.2", 50, 100), ("all-reduce.4", 150, 20)]
    step += [("copy-done", 170, 10)]
    starts = range(1000, 1800, 200)
    ops = [("fusion.1", 0, 500_000), *((op, (t + at) * 1000, us * 1000) for t in starts for op, at, us in step)]
    runs = [("jit_init(1)", 0, 500_000), *(("jit_train(2)", t * 1000, 180_000) for t in starts)]
    lines = {"XLA Ops": ops, "XLA Modules": runs, "Async XLA Ops": ops}
    peaks = {"peak_teraflops_per_second": 400.0, "peak_hbm_bw_gigabytes_per_second": 1000.0}
    return plane(f"/device:TPU:{number}", lines, described, device_type_string="TPU v5", **peaks)


def test_a_tpu_has_steps_scopes_and_a_roofline_from_its_own_figures(tmp_path):
    analysis = analyze(write(tmp_path, {"upload": space(tpu(0), tpu(1))}))
    report, spots = analysis.report, {spot.name: spot for spot in analysis.report.hotspots}
    assert (report.device, len(report.ranks.ranks)) == ("TPU v5", 2)
    assert (report.step.source, report.step.count, report.step.profiled_ms) == ("markers", 4, pytest.approx(0.2))
    assert spots.keys() == {"fusion.1", "fusion.2", "all-reduce.4", "fusion.1 in jit_init"}
    forward = spots["fusion.1"]
    assert (forward.kind, forward.shapes) == ("matmul", "1024×4096, 4096×1024 bf16")
    assert (forward.roof.tflops, forward.roof.gb_s) == pytest.approx((200, 20))
    assert forward.roof.of_roof == pytest.approx(200 / report.hardware.tflops["bf16"].attainable)
    assert forward.callers[0].source == "model.py:12"
    assert (spots["all-reduce.4"].kind, spots["all-reduce.4"].roof) == ("communication", None)
    assert report.groups["module"][0].name == "train › encoder › dense"
    assert {each.key: each.ms for each in report.phases} == pytest.approx(
        {"forward": 0.05, "backward": 0.1, "other": 0.03}
    )
    copies = analysis.profiles[0].gpu
    assert set(copies.direction[copies.work == Work.COPY]) == {Direction.TO_HOST}
    assert "GPU" not in " ".join([report.headline, report.hardware.note, *(each.what for each in report.missing)])
    assert report.headline.endswith("The costliest kernel is fusion.2, with 50% of the step.")
    assert "NVIDIA's and AMD's" in report.hardware.note


def test_a_public_tpu_profile_and_its_json_agree():
    files = [shared(f"field/accelerators/jax_tpu_v6e.{form}.gz") for form in ("xplane.pb", "trace.json")]
    for file in files:
        profiles = read([file])
        work = np.concatenate([profile.gpu.duration_ns for profile in profiles])
        assert (len(profiles), len(work)) == (4, 6013)
        assert work.sum() == pytest.approx(315_122_705_519, abs=6013 / 2)
    report = analyze(files[1], Options(peak_tflops=918, bandwidth_gb_s=1638)).report
    assert report.hardware.tflops.keys() == {"fp16", "bf16"}
    assert 0.8 < report.hotspots[0].roof.of_roof < 1


@pytest.mark.parametrize(
    ("name", "kernels", "operator"),
    [("tensorflow_multi_worker", (1330, 29_690_748), "RandomUniform"), ("jax08_gemm_mi300", (54, 3_475_484), "custom")],
)
def test_public_gpu_profiles(name, kernels, operator):
    report = analyze(shared(f"field/accelerators/{name}.xplane.pb.gz")).report
    assert (report.totals.kernels, report.totals.kernel_ns) == kernels
    assert report.groups["operator"][0].name.startswith(operator)
    assert "module" in report.groups
    assert not any(word in each.code for each in report.findings for word in ("torch", "cuda", "std::"))
