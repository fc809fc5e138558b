"""Gives each GPU a thread, which judges its share of the pairs while the next ones start and compile."""

import hashlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import msgspec

from kernelscope import gpus
from kernelscope.evaluation.batch.pairs import Pair, Pairing
from kernelscope.evaluation.batch.rows import BatchResult, ResultsFile, Row, label, summarize
from kernelscope.evaluation.evaluator import Evaluator
from kernelscope.evaluation.launchers import TIMEOUT_SECONDS, ChildFactory, local_launcher
from kernelscope.evaluation.processes import OutOfMemory
from kernelscope.evaluation.result import Evaluation
from kernelscope.harness.task import TaskError

CORES_PER_BUILD = 2  # an inline extension compiles its C++ and its CUDA side by side
MAX_AHEAD = 4  # pairs for each GPU; a compiler can take gigabytes of memory


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    device: str | None = None
    compile_baseline: bool | None = None
    timeout: float = TIMEOUT_SECONDS
    sandbox: bool = True
    log: Callable[[str], None] | None = None


class Batch:
    """`tell` is given each new row, and how many pairs are done."""

    def __init__(
        self, pairing: Pairing, results: Path, options: BatchOptions, tell: Callable[[Row, int], None]
    ) -> None:
        self._pairing, self._file, self._options, self._tell = pairing, ResultsFile(results), options, tell
        self._gpus = [] if options.device == "cpu" else gpus.visible()
        self._cancelled, self._lock = threading.Event(), threading.Lock()
        self.rows = {
            pair: msgspec.structs.replace(row, task=label(pair.task), candidate=label(pair.candidate))
            for pair in pairing.pairs
            if (row := self._file.verdicts.get(self._key(pair)))
        }

    def run(self) -> BatchResult:
        lanes: Sequence[gpus.Gpu | None] = self._gpus if len(self._gpus) > 1 else [None]
        shares = share_out([pair for pair in self._pairing.pairs if pair not in self.rows], len(lanes))
        work = zip(lanes, shares, strict=True)
        ahead = min(max((os.cpu_count() or 1) // len(lanes) // CORES_PER_BUILD, 1), MAX_AHEAD)
        with ThreadPoolExecutor(len(lanes)) as threads:
            try:
                for done in as_completed(threads.submit(self._work, *each, ahead) for each in work):
                    done.result()
            finally:
                self._cancelled.set()
        pairing = self._pairing
        return summarize(pairing.tasks, [self.rows[pair] for pair in pairing.pairs], pairing.unmatched)

    def _work(self, gpu: gpus.Gpu | None, pairs: Sequence[Pair], ahead: int) -> None:
        with local_launcher(self._options.sandbox, gpu=gpu) as launcher:
            factory = ChildFactory(launcher, log=self._options.log, cancelled=self._cancelled)
            crowded = []
            for pair, outcome, seconds in self._outcomes(factory, pairs, ahead):
                if isinstance(outcome, OutOfMemory):  # a candidate that is waiting may have taken the memory
                    crowded.append(pair)
                else:
                    self._keep(pair, outcome, seconds)
            for each in self._outcomes(factory, crowded, ahead=0):
                self._keep(*each)

    def _outcomes(
        self, factory: ChildFactory, pairs: Sequence[Pair], ahead: int
    ) -> Iterator[tuple[Pair, Evaluation | TaskError, float]]:
        options, evaluators, prepared = self._options, dict[Path, Evaluator](), 0
        try:
            for number, pair in enumerate(pairs):
                began = time.monotonic()
                for coming in pairs[prepared : (prepared := number + ahead + 1)]:
                    if coming.task not in evaluators:
                        evaluators[coming.task] = Evaluator(coming.task, factory, options.device, options.timeout)
                    evaluators[coming.task].prepare(coming.candidate)
                outcome: Evaluation | TaskError
                try:
                    outcome = evaluators[pair.task].evaluate(pair.candidate, options.compile_baseline)
                except TaskError as error:
                    outcome = error
                if number + 1 == len(pairs) or pairs[number + 1].task != pair.task:
                    evaluators.pop(pair.task).close()
                yield pair, outcome, time.monotonic() - began
        finally:
            for evaluator in evaluators.values():
                evaluator.close()

    def _keep(self, pair: Pair, outcome: Evaluation | TaskError, seconds: float) -> None:
        row = Row(
            task=label(pair.task), candidate=label(pair.candidate), key=self._key(pair), seconds=round(seconds, 2)
        )
        if isinstance(outcome, TaskError):
            row.error = str(outcome)
        else:
            row.evaluation = outcome
        with self._lock:
            self._file.add(row)
            self.rows[pair] = row
            self._tell(row, len(self.rows))

    def _key(self, pair: Pair) -> str:
        options, models = self._options, sorted({gpu.name for gpu in self._gpus})
        settings = [models, options.device, options.compile_baseline, float(options.timeout)]
        facts = [pair.digest, label(Path(pair.candidate.name)), *settings]
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:32]


def share_out(pairs: Sequence[Pair], lanes: int) -> list[list[Pair]]:
    """Keeps a task's pairs together, so that its reference starts once, unless that would leave a GPU idle."""
    shares: list[list[Pair]] = [[] for _ in range(lanes)]
    for _, group in groupby(pairs, lambda pair: pair.task):
        rest = list(group)
        while rest:
            shortest = min(shares, key=len)
            room = math.ceil(len(pairs) / lanes) - len(shortest)
            shortest += rest[:room]
            rest = rest[room:]
    return shares
