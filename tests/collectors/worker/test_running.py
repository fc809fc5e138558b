"""One submission in real sandboxes. No GPU is needed: the vendor's profilers are scripts that replay recordings."""

import lzma
import shutil
import sys
import threading
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from kernelscope import gpus
from kernelscope.collection import bundles
from kernelscope.collection.profilers import find_tool
from kernelscope.examples import EXAMPLES
from kernelscope.gpus import Gpu
from kernelscope.harness.sandbox import Limits, why_unavailable
from kernelscope.worker import machine, workspace
from kernelscope.worker.devices import WorkerDevice
from kernelscope.worker.lease import Assignment, File, Lease
from kernelscope.worker.submission import run_submission
from kernelscope_analysis import analyze
from tests.collectors.evaluation.files import SOFTMAX, out_of_memory, submission
from tests.web.recordings import BLOCK_COUNTERS, BLOCK_TIMELINE, KERNEL_COUNTERS

pytestmark = [pytest.mark.slow, pytest.mark.skipif(why_unavailable() is not None, reason=str(why_unavailable()))]

H100 = WorkerDevice(Gpu(index=0, name="NVIDIA H100", vendor="nvidia", uuid="GPU-absent", architecture="sm_90"))
# Makes the "program" from the shell script that stands as its source.
NVCC = 'echo "nvcc $@"; { echo "#!/bin/sh"; cat main.cu; } > kernelscope-program; chmod +x kernelscope-program'
NCU = """
for word; do
  case "$last" in --export) echo report > "$word";; --log-file) cp "$(dirname "$0")/raw.csv" "$word";; esac
  last=$word
done
"""
WGMMA = """
#include <cstdio>
__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }
int main() { fence<<<1, 128>>>(); std::printf("launched: %s\\n", cudaGetErrorString(cudaGetLastError())); }
"""
DENYING_NCU = 'case "$*" in */counters/*) echo "==ERROR== ERR_NVGPUCTRPERM"; exit 1;; esac\n' + NCU


class LocalLease(Lease):
    """With no server behind it."""

    def __init__(self, files, keep_in, **fields):
        listed = [File(0, path, 0, path == fields.get("reference")) for path in files]
        plain = dict.fromkeys(["id", "reference", "arguments", "compiler_flags"], "")
        plain |= {"kind": "program", "entry": next(iter(files)), "mode": "inference", "environment": "default"}
        super().__init__(None, Assignment(submission_id=1, files=listed, **plain | fields), threading.Event())
        self.files, self.keep_in, self.text = files, keep_in, ""

    def log(self, text):
        self.text += text

    def download(self, file, target):
        target.write_text(self.files[file.path])

    def finish(self, results):
        copies = [Path(shutil.copy(bundle, self.keep_in)) for bundle in results.bundles]
        self.results = results
        self.error, self.report = results.error, analyze(copies).report if copies else None

    def _renew(self):
        return False


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(files, tools=None, limits=None, python=(), device=H100, counters=KERNEL_COUNTERS, **fields):
        if tools is not None:
            (folder := tmp_path / "toolkit/bin").mkdir(parents=True)
            (folder / "raw.csv").write_bytes(lzma.decompress(counters.read_bytes()))
            for name, script in ({"nvcc": NVCC, "nsys": "exit 1", "ncu": NCU} | tools).items():
                (folder / name).write_text(f"#!/bin/sh\n{script}\n")
                (folder / name).chmod(0o755)
            monkeypatch.setenv("PATH", str(folder), prepend=":")
        most = {"max_seconds": 600, "max_memory_gb": 16, "max_disk_gb": 1}
        here = machine.configure(name=None, device=["cpu"], python=python, models=[], no_sandbox=False, **most)
        if tools and "python" in tools:
            here.environments["default"] = machine.Environment(folder / "python", (), {"torch": "2"})
        lease = LocalLease(files, tmp_path, **fields)
        run_submission(replace(here, limits=limits or here.limits), device, lease)
        return lease

    return run


def test_a_program_is_built_for_the_gpu_run_and_counted(run):
    files = {
        "main.cu": 'echo "got $2 on $CUDA_VISIBLE_DEVICES, $TORCH_CUDA_ARCH_LIST"\n#include "part.cu"',
        "part.cu": "",
        "lib/more.cu": "",
    }
    lease = run(files | {"other.cu": "int main() {}"}, {}, arguments="-n 'a b; c'", compiler_flags="-lcublas")
    assert (
        "code=sm_90a -O3 -I. -o kernelscope-program ./main.cu ./lib/more.cu kernelscope-guard.cpp -lcublas"
        in lease.text
    )
    assert "got a b; c on GPU-absent, 9.0a" in lease.text
    assert lease.error == ""
    assert lease.report.hotspots[0].counters


def test_a_models_timeline_is_joined_with_the_counters_of_its_traced_steps(run, tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "health", lambda gpu, **options: gpus.HealthSample(processes=2))
    recorded = bundles.write(
        tmp_path / "toolkit/made.zip", bundles.Manifest(step_ms=0.94), {"t.json.gz": BLOCK_TIMELINE}
    )
    tools = {"python": f"cp {recorded} kernelscope-profile.zip", "ncu": 'echo "$@"' + NCU}
    lease = run({"model.py": ""}, tools, counters=BLOCK_COUNTERS, kind="model")
    assert "--profile-from-start off" in lease.text
    assert (lease.report.step.real_ms, bool(lease.report.hotspots[0].counters)) == (pytest.approx(0.94), True)
    assert any("shared with 2 other processes" in warning for warning in lease.report.warnings)


def test_denied_counters_leave_the_times_and_name_the_remedy(run):
    lease = run({"main.cu": ""}, {"ncu": DENYING_NCU})
    assert (report := lease.report), lease.error + lease.text
    assert report.totals.kernels
    assert any("NVreg_RestrictProfilingToAdminUsers" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("script", "limits", "reason"),
    [
        ("sleep 100", Limits(seconds=3), "time limit of 3 seconds"),
        ("x=$(yes)", Limits(memory_bytes=10**8), "memory limit of 0.1 GB"),
        ("yes", Limits(output_bytes=10**4), "printing more than"),
        ("echo 'an illegal memory access was encountered'; exit 1", None, "read or wrote outside its memory"),
        ("echo changed > main.cu", None, "cannot change those that it came with"),
    ],
)
def test_a_program_that_fails_says_why(run, script, limits, reason):
    assert reason in run({"main.cu": script}, {}, limits).error


@pytest.mark.skipif(not find_tool("nvcc"), reason="nvcc is not installed")
@pytest.mark.gpu  # which may skip: CI has no CUDA toolkit
class TestWithTheRealCompiler:
    def test_a_compile_error_names_its_line(self, run):
        error = run({"main.cu": "int main() {\n  return undeclared;\n}"}).error
        assert error.startswith("Compiling main.cu failed.")
        assert 'main.cu(2): error: identifier "undeclared" is undefined' in error

    def test_a_gpu_error_that_the_program_ignores_fails_it(self, run):
        lease = run({"main.cu": '#include <cstdio>\nint main() { std::printf("all is well"); }'})
        assert "status 1.\nGPU error: " in lease.error  # here, that there is no such GPU

    def test_hoppers_own_instructions_build(self, run):
        assert "== Running the program" in run({"main.cu": WGMMA}).text

    def test_hoppers_own_instructions_run(self, run):
        gpu = next((gpu for gpu in gpus.visible() if gpu.architecture == "sm_90"), None) or pytest.skip("needs Hopper")
        lease = run({"main.cu": WGMMA}, device=WorkerDevice(gpu))
        assert "launched: no error" in lease.text, lease.error
        assert "GPU error" not in lease.text

    def test_the_example_builds(self, run):
        assert "== Running the program" in run({"main.cu": EXAMPLES["cuda_transpose"].paths[0].read_text()}).text


@pytest.fixture
def other_python(tmp_path):
    """Without Kernelscope, and with no packages at all."""
    venv.create(tmp_path / "other", symlinks=True)
    return tmp_path / "other"


def test_another_environment_needs_only_torch(run, other_python):
    torch = pytest.importorskip("torch")
    packages = other_python / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    (packages / "torch.pth").write_text(str(Path(torch.__file__).parents[1]))
    code = "import sys; print(sys.prefix)\n" + EXAMPLES["cpu_distances"].paths[0].read_text()
    lease = run(
        {"model.py": code}, python=[f"new={other_python}"], device=WorkerDevice(None), kind="model", environment="new"
    )
    assert (lease.error, f"{other_python}\n" in lease.text) == ("", True)
    assert lease.report.step.real_is_measured


@pytest.mark.parametrize(
    ("kind", "requested", "is_retryable"),
    [("kernel", "2.00 GiB", True), ("model", "2.00 GiB", True), ("model", "900.00 GiB", False)],
)
def test_only_code_that_would_fit_in_the_gpu_is_retried(run, kind, requested, is_retryable):
    pytest.importorskip("torch")
    files = {"main.py": submission("pass", top=f"raise torch.OutOfMemoryError({out_of_memory(requested)!r})")}
    reference = "task.py" if kind == "kernel" else ""
    lease = run(files | {"task.py": SOFTMAX}, device=WorkerDevice(None), kind=kind, reference=reference)
    assert (lease.results.is_retryable, lease.results.evaluation) == (is_retryable, None)
    assert f"Tried to allocate {requested}" in lease.error


def test_a_link_in_place_of_the_profile_is_not_followed(run, tmp_path):
    pytest.importorskip("torch")
    (private := tmp_path / "private.zip").write_text("the worker's own")
    code = f"import os; os.symlink('{private}', 'kernelscope-profile.zip'); os._exit(0)"
    assert "without leaving its profile" in run({"model.py": code}, device=WorkerDevice(None), kind="model").error


def test_only_the_folders_of_dead_workers_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / f"{workspace.PREFIX}dead/closed").mkdir(0, parents=True)
    with workspace.scratch_folder() as live:
        workspace.remove_leftovers()
        assert list(tmp_path.iterdir()) == [live]
    assert list(tmp_path.iterdir()) == []
