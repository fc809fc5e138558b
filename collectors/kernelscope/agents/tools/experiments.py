"""The tools that run code, in the sandbox or on a server's worker."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from kernelscope import trials
from kernelscope.agents.briefs import evaluation_brief
from kernelscope.agents.judges import ServerJudge, require_sandbox
from kernelscope.agents.submissions import wait_for_end
from kernelscope.agents.tools.calls import ToolCall
from kernelscope.agents.tools.runs import ServerRun, existing, server_id
from kernelscope.client import ApiError, Client
from kernelscope.evaluation import evaluate
from kernelscope.trials.pool import TrialOptions
from kernelscope.trials.registry import FIXES, fix_for
from kernelscope.trials.result import STATE_TITLES, Mode, Optimization, Trial, Trials
from kernelscope_analysis import InputError
from kernelscope_analysis.briefs.brief import MAX_CAVEATS, clipped, code_span, fenced, prose
from kernelscope_analysis.formatting import duration, speedup

Device = Annotated[Literal["cpu", "cuda"] | None, Field(description="By default, a GPU if there is one")]
Task = Annotated[str, Field(description="The path of a file with Model, get_init_inputs() and get_inputs()")]
Model = Annotated[str, Field(description="A file in a task's form, or a server's run, which sets mode and device")]
Project = Annotated[str | None, Field(description="One of the server's projects, to run on its workers and not here")]


class ExperimentTools:
    def __init__(self, client: Client | None, sandbox: bool) -> None:
        self._client, self._sandbox = client, sandbox
        self._device_lock = threading.Lock()

    def evaluate(
        self,
        call: ToolCall,
        task: Task,
        submission: Annotated[str, Field(description="The path of a file with ModelNew")],
        device: Device = None,
        project: Project = None,
    ) -> str:
        """Checks a kernel against its task on sizes, types and values that it has not seen, and times it against
        PyTorch. Gives the error to repair, or the speedup and the room left. It takes a minute or so."""
        files = _file(task), _file(submission)
        if project:
            verdict = ServerJudge(self._server, project, device, call.progress, call.cancelled)(*files)
            return f"{verdict.brief.to_markdown()}\n{verdict.url}"
        require_sandbox(self._sandbox)
        with self._turn(call):
            evaluation = evaluate(
                *files, device=device, sandbox=self._sandbox, progress=call.progress, cancelled=call.cancelled
            )
        return evaluation_brief(evaluation).to_markdown()

    def try_fixes(
        self,
        call: ToolCall,
        model: Model,
        only: Annotated[list[str] | None, Field(description=f"By default, all: {', '.join(FIXES)}")] = None,
        mode: Mode = "inference",
        device: Device = None,
    ) -> str:
        """Applies each of the usual fixes to a model, checks its outputs, and measures its gain beside the predicted
        one. It edits no file, and takes minutes."""
        if unknown := [name for name in only or [] if name not in FIXES]:
            raise InputError(f"There is no fix {unknown[0]!r}, only {', '.join(FIXES)}.")
        if run_id := server_id(model):
            result = self._tried_on_server(call, run_id, only or [])
        else:
            file, options = _file(model), self._options(call, mode, device)
            with self._turn(call):
                result = trials.try_fixes(file, only or (), **options)
        step = f" A step takes {duration(result.step_ms)}." if result.step_ms else ""
        return _report(f"Each fix by itself, on {code_span(result.device)}.{step}", result.trials, result.notes)

    def optimize_model(
        self,
        call: ToolCall,
        model: Model,
        budget: Annotated[int, Field(gt=0, le=86_400, description="In seconds")] = 300,
        allow_numerics: Annotated[bool, Field(description="Also try fixes that lower the precision")] = False,
        mode: Mode = "inference",
        device: Device = None,
    ) -> str:
        """Stacks fixes on a model, and keeps each that is correct and faster. Gives the measured speedup, and the
        Python that reproduces it."""
        if run_id := server_id(model):
            body = {"budget": budget, "allow_numerics": allow_numerics}
            best = msgspec.convert(self._result(call, f"/runs/{run_id}/optimizations", body), Optimization)
        else:
            file, options = _file(model), self._options(call, mode, device)
            with self._turn(call):
                best = trials.optimize(file, budget=budget, allow_numerics=allow_numerics, **options)
        gain = f"{_measured(best.speedup, best.speedup_range)}, from {duration(best.step_ms_before)} per step"
        headline = f"Kept {', '.join(best.fixes)}: {gain}." if best.fixes else "No fix beat the original."
        report = _report(f"{headline} Each attempt is over the fixes kept before it.", best.attempts, best.notes)
        code = (
            fenced(best.script, "python")
            if best.script
            else best.code and fenced(best.code.patch or best.code.text, "diff")
        )
        return f"{report}\n\n{code}" if best.fixes else report

    @property
    def _server(self) -> Client:
        if not self._client:
            raise InputError("That needs a server. Start `kernelscope mcp` with KERNELSCOPE_URL and a token.")
        return self._client

    def _tried_on_server(self, call: ToolCall, run_id: str, only: list[str]) -> Trials:
        """Tries the fixes on a worker. The default is those that the run's page offers."""
        report = ServerRun(self._server, run_id).report
        offered = [fix.name for each in (*report.findings, *report.options) if (fix := fix_for(each.cause))]
        if not (names := dict.fromkeys(only or offered)):
            raise InputError("No finding of this run has a fix to try. Name some in `only`.")
        result = Trials(device=report.device, mode="inference", trials=[])
        for name in names:
            try:
                one = msgspec.convert(self._result(call, f"/runs/{run_id}/trials", {"fix": name}), Trials)
                result = msgspec.structs.replace(one, trials=result.trials + one.trials, notes=result.notes)
            except ApiError as error:  # one refusal must not cost the others' results
                if call.cancelled.is_set() or (name == list(names)[-1] and not result.trials):
                    raise
                result.notes.append(f"`{name}` was not tried. {error}")
        return result

    def _result(self, call: ToolCall, path: str, body: dict[str, Any]) -> Any:
        queued = self._server.json("POST", path, json=body)
        ended = wait_for_end(self._server, queued["id"], call.progress, call.cancelled)
        if not ended["result"]:
            raise ApiError(f"{ended['error']} See {ended['url']}")
        return ended["result"]

    @contextmanager
    def _turn(self, call: ToolCall) -> Iterator[None]:
        """Waits for the device, since agents call tools concurrently and two measurements would disturb each other."""
        call.progress("Waiting for the device")
        with self._device_lock:
            if call.cancelled.is_set():
                raise InputError("The call was cancelled.")
            yield

    def _options(self, call: ToolCall, mode: Mode, device: str | None) -> TrialOptions:
        require_sandbox(self._sandbox)
        return TrialOptions(
            device=device, mode=mode, sandbox=self._sandbox, progress=call.progress, cancelled=call.cancelled
        )


def _file(name: str) -> Path:
    if not (path := existing(name)).is_file():
        raise InputError(f"{name!r} is a folder. Name a Python file.")
    return path


def _report(headline: str, tried: Sequence[Trial], notes: list[str]) -> str:
    remarks = [prose(clipped(note, 30)) for note in notes[:MAX_CAVEATS]]
    return "\n\n".join(filter(None, [headline, "\n".join(map(_line, tried)), *remarks]))


def _line(trial: Trial) -> str:
    if trial.state != "measured" or not trial.measured_speedup:
        return f"- {code_span(trial.fix)}: {STATE_TITLES[trial.state]}. {prose(clipped(trial.reason, 30))}"
    predicted = f", predicted {speedup(trial.predicted_speedup)}" if trial.predicted_speedup else ""
    numerics = ", though it changes numerics" if trial.changes_numerics else ""
    measured = _measured(trial.measured_speedup, trial.speedup_range)
    return f"- {code_span(trial.fix)}: {measured}{predicted}, outputs match{numerics}."


def _measured(factor: float, interval: tuple[float, float] | None) -> str:
    return f"measured {speedup(factor)}" + (f" ({' to '.join(map(speedup, interval))})" if interval else "")
