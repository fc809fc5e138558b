"""The loop itself. Each candidate and verdict is written down as it comes, so that an interruption loses nothing."""

import ast
import symtable
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelscope.agents.briefs import REPAIRS, failure_brief, is_at_roofline
from kernelscope.agents.judges import CandidateVerdict, Judge
from kernelscope.agents.loop.proposers import Proposer, ProposerError
from kernelscope.agents.loop.request import Earlier, ProposalRequest, code_in, syntax_error
from kernelscope.agents.loop.result import KernelCandidate, LoopResult, Stop
from kernelscope.client import ApiError
from kernelscope.harness.task import TaskError
from kernelscope_analysis.comparison import THRESHOLD

KEPT = 3
WINNER, RESULT = "best.py", "result.json"


@dataclass(frozen=True)
class Budget:
    attempts: int = 20
    seconds: float = 1800  # an evaluation under way, and the confirmation, run past it
    patience: int = 5  # attempts in a row without a gain


class KernelSearch:
    def __init__(self, task: Path, proposer: Proposer, judge: Judge, folder: Path, device: str | None = None) -> None:
        self._task, self._proposer, self._judge, self._folder, self._device = task, proposer, judge, folder, device
        self._task_text = task.read_text(encoding="utf-8-sig", errors="replace")
        if error := syntax_error(self._task_text):  # before a proposer is paid
            raise TaskError(error)
        self._code: dict[int, str] = {}  # by attempt
        self._first_with: dict[str, KernelCandidate] = {}  # by syntax tree
        self.outcome = LoopResult(folder=str(folder))

    def run(
        self, budget: Budget, tell: Callable[[KernelCandidate, bool], None] = lambda each, is_fresh: None
    ) -> LoopResult:
        """Runs the loop, and calls `tell` with each verdict and whether it is a confirmation."""
        self._tell = tell
        try:
            self.outcome.stopped = self._search(budget)
        except (ProposerError, ApiError) as error:
            self.outcome.stopped, self.outcome.error = "error", str(error)
        try:
            self._confirm()
        except ApiError as error:
            self.outcome.error = str(error)
        if self.outcome.candidates:
            self._write(RESULT, self.outcome.to_json())
        return self.outcome

    def _search(self, budget: Budget) -> Stop:
        deadline, last_gain = time.monotonic() + budget.seconds, 0
        for attempt in range(1, budget.attempts + 1):
            if (seconds := deadline - time.monotonic()) <= 0:
                break
            try:
                answer = self._proposer(self._request(attempt), seconds)
            except TimeoutError:
                break
            if answer is None:
                return "exhausted"
            to_beat = max((each.speedup or 0 for each in self.outcome.candidates), default=0)
            self._code[attempt] = code_in(answer)
            self._write(_file(attempt), self._code[attempt].encode())
            verdict = self._first_verdict(attempt)
            candidate = self._record(attempt, verdict, is_fresh=False)
            if verdict.evaluation and is_at_roofline(verdict.evaluation):
                return "roof"
            if _beats(candidate, to_beat):
                last_gain = attempt
            elif attempt - last_gain >= budget.patience:
                return "plateau"
        return "budget"

    def _first_verdict(self, attempt: int) -> CandidateVerdict:
        """Judges a candidate from its text alone where that is enough, and otherwise evaluates it."""
        code = self._code[attempt]
        error = syntax_error(code) or (not _defines_model_new(code) and "The file does not define `ModelNew`.")
        if error:
            return CandidateVerdict(failure_brief(error, REPAIRS["smoke"]))
        if earlier := self._first_with.get(tree := ast.dump(ast.parse(code))):
            repeat = f"It repeats attempt {earlier.attempt}. {earlier.brief.summary} {earlier.brief.bottleneck}"
            return CandidateVerdict(failure_brief(repeat, "Try something else."))
        verdict = self._judged(attempt, _file(attempt))
        self._first_with[tree] = KernelCandidate(attempt=attempt, file=_file(attempt), brief=verdict.brief)
        return verdict

    def _confirm(self) -> None:
        """The best of many timings is partly luck, so only a fresh one is reported."""
        for candidate in filter(_beats, self._best()):
            verdict = self._judged(candidate.attempt, candidate.file.replace(".py", "_again.py"))
            if _beats(fresh := self._record(candidate.attempt, verdict, is_fresh=True)):
                self.outcome.winner = fresh
                self._write(WINNER, self._code[fresh.attempt].encode())
                return

    def _judged(self, attempt: int, name: str) -> CandidateVerdict:
        with tempfile.TemporaryDirectory(prefix="kernelscope-") as scratch:
            (file := Path(scratch) / name).write_text(self._code[attempt], encoding="utf-8")
            return self._judge(self._task, file)

    def _record(self, attempt: int, verdict: CandidateVerdict, is_fresh: bool) -> KernelCandidate:
        candidate = KernelCandidate(attempt=attempt, file=_file(attempt), brief=verdict.brief, url=verdict.url)
        if evaluation := verdict.evaluation:
            candidate.speedup, candidate.speedup_range = evaluation.speedup, evaluation.speedup_range
            self._device = evaluation.device
        (self.outcome.confirmations if is_fresh else self.outcome.candidates).append(candidate)
        self._write(RESULT, self.outcome.to_json())
        self._tell(candidate, is_fresh)
        return candidate

    def _best(self) -> list[KernelCandidate]:
        passed = [each for each in self.outcome.candidates if each.speedup]
        return sorted(passed, key=lambda each: -(each.speedup or 0))[:KEPT]

    def _request(self, attempt: int) -> ProposalRequest:
        def earlier(each: KernelCandidate) -> Earlier:
            return Earlier(attempt=each.attempt, code=self._code[each.attempt], speedup=each.speedup, brief=each.brief)

        last = earlier(self.outcome.candidates[-1]) if self.outcome.candidates else None
        best = [earlier(each) for each in self._best()]
        return ProposalRequest(attempt=attempt, device=self._device, task=self._task_text, best=best, last=last)

    def _write(self, name: str, content: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_bytes(content)


def _file(attempt: int) -> str:
    return f"attempt_{attempt:02}.py"


def _defines_model_new(code: str) -> bool:
    return "ModelNew" in symtable.symtable(code, "candidate", "exec").get_identifiers()


def _beats(candidate: KernelCandidate, speedup: float = 1) -> bool:
    """Returns whether the gain exceeds both the timing's noise and the smallest change that a comparison counts."""
    return bool(candidate.speedup_range and candidate.speedup_range[0] > speedup * (1 + THRESHOLD))
