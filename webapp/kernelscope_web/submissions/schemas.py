from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Schema

from kernelscope_web.api.schemas import WithPage
from kernelscope_web.runs.api.schemas import FilePaths
from kernelscope_web.submissions import matching
from kernelscope_web.submissions.models import BUDGET_SECONDS, Action, Kind, Mode, State, Submission


class SubmissionIn(FilePaths):
    kind: Literal["", "model", "script", "kernel", "program"] = Field(
        "", description="Of typed code, or of a named `entry`. Otherwise it is told from the code."
    )
    code: str = Field("", description="The entry file as text, in place of an upload.")
    reference_code: str = Field("", description="A kernel's task file as text.")
    based_on: int | None = Field(None, description="An earlier submission, whose files are kept unless replaced.")
    entry: str = Field("", description="The script, or the file with `Model`, `ModelNew` or `main`, among several.")
    reference: str = Field("", description="A kernel's task file, likewise.")
    name: str = ""
    device: str = Field("", description="`gpu`, `cpu` or a GPU model. `gpu` by default, unless the team has only CPUs.")
    environment: str = Field("", description="A Python environment that a worker's operator has named.")
    mode: Mode = Field(Mode.INFERENCE, description="What is profiled of a model.")
    action: Literal["profile", "optimize", "sweep", "tune"] = Field(
        "profile", description="A model or a script may also be optimized, a model swept, and a kernel tuned."
    )
    budget: int = Field(BUDGET_SECONDS, description="The seconds to optimize or tune for.")
    allow_numerics: bool = Field(False, description="Whether optimizing may lower the precision.")
    batch_sizes: str = Field("", description="To sweep, such as `1, 8, 64`. By default, powers of two.")
    arguments: str = Field("", description="A script's or a program's, quoted as for a shell.")
    compiler_flags: str = ""
    benchmark: str = Field("", description="This and the next two label its run.")
    branch: str = ""
    commit: str = ""


class WaitOut(Schema):
    place: int = Field(description="1 is next.")
    obstacle: str | None = Field(description="Why no worker can take it. It runs once one can.")


class SubmissionOut(WithPage):
    id: int
    project_id: int
    name: str
    created_at: datetime
    created_by: str | None
    kind: Kind
    entry: str
    reference: str
    task_id: int | None
    mode: Mode
    action: Action
    fix: str = Field(description="The one that it tries.")
    budget: int
    allow_numerics: bool
    batch_sizes: list[int]
    origin_id: UUID | None = Field(description="The run that it tries to improve on.")
    arguments: str
    compiler_flags: str
    device: str = Field(alias="target", description="As it was asked for.")
    environment: str
    benchmark: str
    branch: str
    commit: str
    state: State
    wait: WaitOut | None = Field(description="While it is queued.")
    stage: str
    attempt: int
    ran_on: str = Field(alias="device")
    started_at: datetime | None
    finished_at: datetime | None
    error: str = Field(description="Why it failed.")
    evaluation: dict[str, Any] | None = Field(description="A kernel's, as `kernelscope evaluate --json` prints it.")
    result: dict[str, Any] | None = Field(description="Of any action but `profile`, as the command's `--json` has it.")
    run_id: UUID | None
    sweep_id: int | None

    @staticmethod
    def resolve_result(submission: Submission) -> Any:
        return submission.result_json

    @staticmethod
    def resolve_evaluation(submission: Submission) -> Any:
        return submission.evaluation_json

    @staticmethod
    def resolve_created_by(submission: Submission) -> str | None:
        return submission.created_by.username if submission.created_by else None

    @staticmethod
    def resolve_wait(submission: Submission, context: dict[str, Any]) -> matching.Wait | None:
        if submission.state != State.QUEUED:
            return None
        once = vars(context["request"])  # for a whole list
        if "waits" not in once:
            once["waits"] = matching.waits(submission.project.team_id)
        return once["waits"].get(submission.pk)


class SubmissionFileOut(Schema):
    id: int
    path: str
    size: int = Field(description="In bytes.")
    sha256: str
    is_of_task: bool = Field(description="Whether a kernel's reference sees it.")


class LogOut(Schema):
    text: str
    offset: int = Field(description="To pass next time.")


class TaskOut(Schema):
    id: int
    name: str
    digest: str = Field(description="Of its content.")


class LeaderboardOut(Schema):
    task: TaskOut
    device: str
    ranked: list[SubmissionOut] = Field(description="Those that passed, fastest first.")
    failed: int


class FastPOut(Schema):
    device: str
    p: float
    tasks: int = Field(description="How many of the project's tasks were tried on this device.")
    fast_p: float = Field(description="The share of them whose best kernel is correct and over p times as fast.")
