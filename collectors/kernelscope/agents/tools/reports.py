"""The tools that run none of the user's code."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from pydantic import Field

from kernelscope.agents.tools.calls import ToolCall
from kernelscope.agents.tools.runs import LocalRun, RunLoader, ServerRun
from kernelscope.client import Client
from kernelscope_analysis import Comparison, InputError, compare
from kernelscope_analysis.briefs import find_kernel, kernel_brief, run_brief
from kernelscope_analysis.briefs.brief import code_span
from kernelscope_analysis.comparison import to_markdown
from kernelscope_analysis.formatting import duration, speedup

LISTED = 20

Run = Annotated[
    str | list[str], Field(description="A run's files, folders or archives; or its id or URL on the server")
]
Kernel = Annotated[str | int, Field(description="Its id, its rank from 1, or a part of its name")]
StepMs = Annotated[float | None, Field(description="The step time without the profiler, where known; for files only")]


class ReportTools:
    def __init__(self, client: Client | None) -> None:
        self._client, self._runs = client, RunLoader(client)

    def analyze(self, call: ToolCall, run: Run, step_ms: StepMs = None) -> str:
        """A profile's one bottleneck, the remedy, the predicted gain and the hottest kernels. It reads the profiles of
        PyTorch, JAX, Proton, Nsight Systems, Nsight Compute, rocprof and Ascend, and Kernelscope's bundles."""
        return run_brief(self._runs.find(run, call.progress, step_ms).report).to_markdown()

    def kernel(self, call: ToolCall, run: Run, kernel: Kernel = 1, step_ms: StepMs = None) -> str:
        """What limits one kernel, the counters that show it, the remedy and the room left."""
        report = self._runs.find(run, call.progress, step_ms).report
        return kernel_brief(report, find_kernel(report, str(kernel))).to_markdown()

    def what_if(
        self,
        call: ToolCall,
        run: Run,
        causes: Annotated[list[str] | None, Field(description="Findings to fix, such as launch_overhead")] = None,
        kernels: Annotated[dict[str, float] | None, Field(description="Speedups, by a kernel's id or rank")] = None,
        step_ms: StepMs = None,
    ) -> str:
        """Predicts the step time with several fixes and faster kernels at once. Use it in place of adding up gains."""
        if not (causes or kernels):
            raise InputError("Name at least one cause or kernel.")
        found = self._runs.find(run, call.progress, step_ms)
        report = found.report
        known = [finding.cause for finding in (*report.findings, *report.minor_findings, *report.options)]
        if unknown := [cause for cause in causes or [] if cause not in known]:
            raise InputError(f"This run has no finding {unknown[0]!r}. It has: {', '.join(known) or 'none'}.")
        by_id = {find_kernel(report, name).id: factor for name, factor in (kernels or {}).items()}
        result = found.what_if(causes or [], by_id)
        change = f"{duration(result.step_ms_before)} to {duration(result.step_ms)}, {speedup(result.speedup)}"
        return f"Predicted: the step goes from {change}. {report.hardware.describe_limit(result.next_limit)}".strip()

    def compare(
        self,
        call: ToolCall,
        baselines: Annotated[list[str], Field(min_length=1, description="One path a run, oldest first; or one id")],
        run: Run,
    ) -> str:
        """Whether a run is slower or faster than its baseline beyond the noise, and which kernels are behind it."""
        match [self._runs.find(each, call.progress) for each in (*baselines, run)]:
            case [ServerRun() as before, ServerRun() as after]:
                answer = after.client.json("GET", f"/runs/{after.id}/comparison", params={"baseline_id": before.id})
                return to_markdown(msgspec.convert(answer, Comparison))
            case found if len(local := [each.analysis for each in found if isinstance(each, LocalRun)]) == len(found):
                return to_markdown(compare(local[:-1], local[-1]))
        raise InputError("Compare either files with files, or one of the server's runs with another.")

    def export_task(self, call: ToolCall, run: Run, kernel: Kernel = 1) -> str:
        """The text of a task file for `evaluate`: the operator behind a kernel, with its real shapes and types."""
        found = self._runs.find(run, call.progress)
        return found.task(find_kernel(found.report, str(kernel)))

    def list_runs(self, call: ToolCall, words: str = "") -> str:
        """The server's newest runs, with their ids. The words must be in a run's name, a label or its GPU's name."""
        return self._listed(
            "/runs",
            {"q": words},
            lambda run: code_span(run["summary"]["headline"] if run["summary"] else run["analysis"]["state"], 200),
        )

    def list_submissions(self, call: ToolCall, project: str) -> str:
        """The newest submissions of one of the server's projects, with their ids and speedups."""

        def result(submission: dict[str, Any]) -> str:
            factor = (submission["evaluation"] or {}).get("speedup")
            return submission["state"] + (f", {speedup(factor)}" if factor else "")

        return self._listed(f"/projects/{self._server.project(project)['id']}/submissions", {}, result)

    def submission(self, call: ToolCall, submission_id: int) -> str:
        """The verdict, bottleneck and remedy of one of the server's submissions."""
        return self._server.request("GET", f"/submissions/{submission_id}/brief", params={"format": "markdown"}).text

    @property
    def _server(self) -> Client:
        assert self._client, "These tools are offered only with a server"
        return self._client

    def _listed(self, path: str, query: dict[str, str], describe: Callable[[dict[str, Any]], str]) -> str:
        page = self._server.json("GET", path, params=query | {"limit": LISTED})
        lines = [f"- {item['id']} {code_span(item['name'], 60)}: {describe(item)}" for item in page["items"]]
        return "\n".join([*lines, f"{len(lines)} of {page['count']}."])
