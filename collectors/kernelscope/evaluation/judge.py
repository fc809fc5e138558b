"""Takes a submission through the stages, and reaches the verdict."""

from collections.abc import Callable, Iterator

from kernelscope.evaluation.bench import Bench
from kernelscope.evaluation.child.terms import Mismatch
from kernelscope.evaluation.own_work import inspect_submission
from kernelscope.evaluation.result import STAGE_TITLES, Check, Evaluation, Stage, StageName, Status
from kernelscope.evaluation.roofline import Roofline
from kernelscope.evaluation.sizes import SizeCase, SizeCases, choose_sizes
from kernelscope.evaluation.stages import STAGES, checked
from kernelscope.evaluation.task_info import TaskInfo
from kernelscope.evaluation.timing import KernelTimer
from kernelscope.harness.task import TaskError
from kernelscope_analysis.formatting import percent, speedup

HELD_OUT_SHORTFALL = 0.8  # of the speedup at the task's size, below which the difference is remarked on
UNSTEADY = 1.5  # between the ends of the speedup's interval
ABOVE_ROOFLINE = 1.15  # attainable ceilings are about this far under the datasheet's


class Judge:
    def __init__(
        self, bench: Bench, task: TaskInfo, roofline: Roofline, progress: Callable[[str, float], None]
    ) -> None:
        self._bench, self._task, self._roofline, self._progress = bench, task, roofline, progress
        self._device = bench.reference.device
        self._on_gpu = self._device.kind == "cuda"
        self._result = Evaluation(
            verdict="failed", device=self._device.name, task_warnings=[*task.warnings], notes=[*task.notes]
        )

    def run(self, compile_baseline: bool | None) -> Evaluation:
        bench, task = self._bench, self._task
        bench.builds_on_gpu = task.builds_on_gpu
        sizes = choose_sizes(bench, task.dimensions, task.may_grow)
        if not sizes.held_out:
            warning = "No size of this task could be changed, so a kernel with hard-coded sizes would pass."
            self._result.task_warnings.append(warning)
        with_compile = self._on_gpu if compile_baseline is None else compile_baseline
        timer = KernelTimer(bench, with_compile)

        stages = {name: stage(bench, task, sizes) for name, stage in STAGES.items()}
        stages |= {"smoke": self._after_import(stages["smoke"]), "timing": self._timing(timer, sizes)}
        for number, (name, checks) in enumerate(stages.items(), 1):
            self._stage(name, checks, number / (len(stages) + 2))
        if not self._result.reasons:
            self._result.verdict = "passed"
            self._add_speeds(timer)
            if not with_compile:
                self._result.notes.append("torch.compile was not timed. On the command line, `--compile` adds it.")
        return self._result

    def _stage(self, name: StageName, checks: Iterator[Check], share: float) -> None:
        """Runs a stage, unless a check has failed: the process may then be damaged, and the verdict is settled."""
        made: list[Check] = []
        if not self._result.reasons:
            self._progress(STAGE_TITLES[name], share)
            for check in checks:
                made.append(check)
                if check.status == "failed":
                    self._result.reasons.append(f"{STAGE_TITLES[name]} ({check.case}): {check.detail}")
                    break
        seen = {check.status for check in made}
        status: Status = "failed" if "failed" in seen else "passed" if "passed" in seen else "skipped"
        self._result.stages.append(Stage(name=name, status=status, checks=made))

    def _after_import(self, checks: Iterator[Check]) -> Iterator[Check]:
        yield checked("import", lambda: self._bench.submission.open(self._device.kind))
        yield from checks

    def _timing(self, timer: KernelTimer, sizes: SizeCases) -> Iterator[Check]:
        # The task's size comes last, so that both sides are still set up for it afterwards.
        yield from timer.run("held_out", sizes.held_out) if sizes.held_out else ()
        yield from timer.run("task", SizeCase({}, self._task.shapes))
        if (check := checked("its own kernel", self._inspect)).status == "failed":
            yield check
        self._add_roof(timer.submission_ns)

    def _inspect(self) -> Mismatch | None:
        self._bench.place(inputs := self._bench.draw())  # since the audit has overwritten the last ones
        self._bench.load(inputs)
        work = inspect_submission(self._bench.submission, self._on_gpu)
        self._result.own_kernel_share = work.share
        self._result.notes += work.notes
        return Mismatch(work.fault) if work.fault else None

    def _add_speeds(self, timer: KernelTimer) -> None:
        result, visible, held_out = self._result, timer.speedup("task"), timer.speedup("held_out")
        assert visible
        gated = min(visible, held_out or visible)
        result.speedup, result.speedup_range, result.timings = gated.value, (gated.low, gated.high), timer.timings()
        result.speedup_over_compile = over.value if (over := timer.speedup("task", "compiled")) else None
        result.notes += timer.notes
        if gated.high < HELD_OUT_SHORTFALL * visible.low:
            result.notes.append(
                f"The speedup is {speedup(visible.value)} at the task's size, but {speedup(gated.value)} at a size "
                "that the submitter did not choose. The lower one counts."
            )
        if (idle := timer.speedup("task", mode="idle_gaps")) and idle.high < 1 < visible.low:
            result.notes.append(
                f"With idle gaps it runs at {speedup(idle.value)} PyTorch's speed. Its launch then counts in full."
            )
        if gated.high > UNSTEADY * gated.low and not any(timer.unreported_ns.values()):
            result.notes.append("The timings vary widely, as they do while another program uses the GPU or the CPU.")

    def _add_roof(self, ns: float) -> None:
        notes = self._result.notes
        if not self._on_gpu:
            notes.append("The share of the roofline and the share in its own kernels need a GPU.")
            return
        try:
            bound_ns = self._roofline.ns(self._task.types)
        except TaskError as error:
            notes.append(f"There is no roofline, since the task's work could not be counted. {error.__cause__}")
            return
        if bound_ns is None:
            notes.append("There is no roofline, since this GPU's ceilings are not known.")
            return
        self._result.roof_share = bound_ns / ns
        if bound_ns / ns > ABOVE_ROOFLINE:
            notes.append(
                f"It runs at {percent(bound_ns / ns)} of the roofline, so it does less work than the reference's form."
            )
