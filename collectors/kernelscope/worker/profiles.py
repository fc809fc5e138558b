"""A timeline and counters of submitted code, as one bundle."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kernelscope import gpus
from kernelscope.collection import bundles, calibration, profilers
from kernelscope.collection.environment import of_machine
from kernelscope.collection.profilers import scripts
from kernelscope.collection.recording.progress import RecordingOptions
from kernelscope.gpus import Gpu
from kernelscope.gpus.watch import Watch
from kernelscope.harness.sandbox import CommandResult
from kernelscope.worker import compiler, failures
from kernelscope.worker.failures import Failure
from kernelscope.worker.workspace import Workspace

OUTPUT, RECORDING = "kernelscope-profile.zip", "kernelscope-recording"
# The working folder leaves the path, so that a user's `queue.py` does not stand in for Python's.
DRIVER = "import sys; del sys.path[0]; from kernelscope.worker.driver import main; main()"


class SandboxRunner:
    """Runs the profilers' commands in a sandbox."""

    def __init__(self, workspace: Workspace) -> None:
        self.sandbox, self._lease = workspace.sandbox(workspace.files), workspace.lease
        self.breach: str | None = None  # a limit that a run passed

    def run(self, command: Sequence[str], variables: Mapping[str, str] | None = None) -> CommandResult:
        if self._lease.abandoned.is_set():
            raise Failure("It was cancelled.")
        sandbox = replace(self.sandbox, environment={**self.sandbox.environment, **(variables or {})})
        outcome = sandbox.run(command, self._lease.log, self._lease.abandoned)
        self._lease.log("\n" if outcome.output and not outcome.output.endswith("\n") else "")
        return outcome

    def __call__(self, command: Sequence[str], variables: Mapping[str, str], /) -> CommandResult:
        outcome = self.run(command, variables)
        if outcome.returncode < 0:
            self.breach = outcome.failure
        return outcome


def profile_pytorch(workspace: Workspace) -> Path:
    job, runner, gpu = workspace.lease.assignment, SandboxRunner(workspace), workspace.device.gpu
    command = [str(workspace.environment.python), "-c", DRIVER, f"--output={OUTPUT}"]
    command += [f"--device={workspace.device.torch_name}", f"--task-file={job.reference or job.entry}"]
    command += [f"--kernel-file={job.entry}", "--mode=inference"] if job.reference else [f"--mode={job.mode}"]
    workspace.lease.begin("Taking the timeline")
    failures.check(runner.run(command), f"Running {job.entry}")
    timeline = workspace.keep(runner.sandbox, runner.sandbox.folder / OUTPUT)
    if not gpu:
        return timeline
    # Inside a sandbox, the driver lists no process from outside it.
    manifest = bundles.Manifest(health={"other_processes": gpus.health(gpu).processes})
    return _with_counters(workspace, runner, gpu, command, [timeline], manifest, traced_steps_only=True)


def profile_script(workspace: Workspace) -> Path:
    job, runner, gpu = workspace.lease.assignment, SandboxRunner(workspace), workspace.device.gpu
    if runner.sandbox.isolated:  # a script may write over the files that it came with
        runner.sandbox = runner.sandbox.with_private_copy(workspace.files)
    options = RecordingOptions(folder=str(runner.sandbox.folder / RECORDING), has_gpu=bool(gpu))
    script = scripts.ScriptRecording(workspace.script_command, options, runner.sandbox.environment["PYTHONPATH"])
    workspace.lease.begin("Taking the timeline")
    capture = script.take_timeline(runner, lambda text: workspace.lease.log(f"{text}\n"))
    if not capture.files:
        assert capture.outcome
        failures.check(capture.outcome, f"Running {job.entry}")
        raise Failure("\n".join(["The script ran, but has no profile.", *capture.warnings]))
    timeline, runner.breach = [workspace.keep(runner.sandbox, file) for file in capture.files], None
    manifest = bundles.Manifest(warnings=capture.warnings)
    if not (gpu and script.has_steps):
        return bundles.write(workspace.root / OUTPUT, manifest, bundles.named(timeline, workspace.kept))
    manifest.health = {"other_processes": gpus.health(gpu).processes}
    command = script.command_for_counters()
    return _with_counters(workspace, runner, gpu, command, timeline, manifest, traced_steps_only=True, script=script)


def profile_program(workspace: Workspace) -> Path:
    job, runner, gpu = workspace.lease.assignment, SandboxRunner(workspace), workspace.device.gpu
    assert gpu, "the server gives programs to GPUs alone"
    workspace.lease.begin("Compiling")
    failures.check(runner.run(compiler.prepare(workspace, runner.sandbox.folder, gpu)), f"Compiling {job.entry}")
    command = [str(runner.sandbox.folder / compiler.PROGRAM), *shlex.split(job.arguments)]

    # First by itself, since a profiler hides how a program ended.
    workspace.lease.begin("Running the program")
    watch = Watch(gpu, is_running=False)
    try:
        failures.check(runner.run(command), "The program")
    finally:
        manifest = bundles.Manifest(health=watch.stop(), environment=of_machine(gpu))
    manifest.environment.pop("Commit", None)  # of the worker's own folder

    workspace.lease.begin("Taking the timeline")
    capture = profilers.take_timeline(command, runner.sandbox.folder, gpu, runner=runner, limits=runner.sandbox.limits)
    if not capture.files:
        reasons = filter(None, [runner.breach, *capture.warnings])
        raise Failure("\n".join(["The program ran, but has no profile.", *reasons]))
    manifest.warnings += capture.warnings
    timeline = [workspace.keep(runner.sandbox, file) for file in capture.files]
    return _with_counters(workspace, runner, gpu, command, timeline, manifest, traced_steps_only=False)


def _with_counters(
    workspace: Workspace,
    runner: SandboxRunner,
    gpu: Gpu,
    command: Sequence[str],
    timeline: list[Path],
    manifest: bundles.Manifest,
    *,
    traced_steps_only: bool,
    script: scripts.ScriptRecording | None = None,
) -> Path:
    """Adds counters. Where there can be none, the report still has the timeline, and says why."""
    workspace.lease.begin("Reading the counters")
    folder, limits = runner.sandbox.folder, runner.sandbox.limits
    capture = profilers.take_counters(
        command, folder, gpu, timeline, runner=runner, traced_steps_only=traced_steps_only, limits=limits
    )
    capture = script.explain(capture) if script else capture
    manifest.warnings += capture.warnings + ([f"A profiler did not finish. {runner.breach}"] if runner.breach else [])
    manifest.calibration = calibration.load(gpu.key)
    workspace.lease.log("".join(f"{warning}\n" for warning in manifest.warnings))
    files = timeline + [workspace.keep(runner.sandbox, file) for file in capture.files]
    return bundles.write(workspace.root / OUTPUT, manifest, bundles.named(files, workspace.kept))
