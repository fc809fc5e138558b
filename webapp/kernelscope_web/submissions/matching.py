"""These find which workers can run a submission, and its place in the queue."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import NamedTuple

from kernelscope_web.submissions.models import ANY_GPU, CPU, Kind, State, Submission, Worker


class Wait(NamedTuple):
    place: int  # 1 is next, among those that want the same workers
    obstacle: str | None  # why no worker can take it
    cpu_worker: Worker | None  # one that could, if it did not ask for a GPU


def able_workers(submission: Submission, online: Sequence[Worker]) -> list[Worker]:
    return _narrow(submission, online)[0]


def with_waits(submissions: Iterable[Submission], *team_ids: int) -> list[tuple[Submission, Wait | None]]:
    found = waits(*team_ids)
    return [(submission, found.get(submission.pk)) for submission in submissions]


def waits(*team_ids: int) -> dict[int, Wait]:
    """Return the place in the queue of each of these teams' queued submissions, by id."""
    online = list(Worker.objects.online().filter(team__in=team_ids))
    queued = (
        Submission.objects.pending().filter(state=State.QUEUED, project__team__in=team_ids).select_related("project")
    )
    found, ahead = {}, dict[frozenset[Worker], int]()
    for submission in queued:
        workers, obstacle = _narrow(submission, online)
        able = frozenset(workers)
        place = 1 + sum(count for others, count in ahead.items() if others & able)
        found[submission.pk] = Wait(place, obstacle, _cpu_worker(submission, online) if obstacle else None)
        ahead[able] = ahead.get(able, 0) + 1
    return found


def _cpu_worker(submission: Submission, online: Sequence[Worker]) -> Worker | None:
    """A program needs a GPU. So does work that is compared with an earlier run's, or with another worker's."""
    if submission.kind == Kind.PROGRAM or submission.origin_id or submission.parent_id:
        return None
    on_cpu = copy(submission)
    on_cpu.target = CPU
    return next(iter(able_workers(on_cpu, online)), None)


def _narrow(submission: Submission, online: Sequence[Worker]) -> tuple[list[Worker], str | None]:
    """Return the workers that meet every need, or the first need that none meets."""
    workers = [worker for worker in online if worker.team_id == submission.project.team_id]
    if not workers:
        return [], "No worker of this team is online."
    for meets, explain in _needs(submission):
        if not (fitting := list(filter(meets, workers))):
            return [], explain(workers)
        workers = fitting
    return workers, None


def _needs(submission: Submission) -> list[tuple[Callable[[Worker], bool], Callable[[list[Worker]], str]]]:
    device = {CPU: "the CPU device", ANY_GPU: "a GPU"}.get(submission.target, f"the GPU “{submission.target}”")
    compiler, environment = submission.compiler, submission.environment
    return [
        (
            lambda worker: submission.queue in worker.queues,
            lambda others: f"No online worker has {device}. They have: {_listed(one.device for one in others)}.",
        ),
        (
            lambda worker: compiler is None or compiler in worker.tools,
            lambda others: f"No online worker with {device} has the compiler `{compiler}`.",
        ),
        (
            lambda worker: compiler is not None or environment in worker.environments,
            lambda others: (
                f"No online worker with {device} has the Python environment “{environment}”. "
                f"They have: {_listed(name for one in others for name in one.environments)}."
            ),
        ),
        (
            lambda worker: compiler is not None or "torch" in worker.environments[environment],
            lambda others: f"{others[0]} has no PyTorch in its environment “{environment}”.",
        ),
        (lambda worker: not worker.problem, lambda others: f"{others[0]} takes no work: {others[0].problem}"),
    ]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))
