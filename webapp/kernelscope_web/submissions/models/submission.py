from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import msgspec
from django.conf import settings
from django.core.files.storage import default_storage
from django.db import models
from django.urls import reverse
from django.utils import timezone

from kernelscope.evaluation.result import Evaluation
from kernelscope.trials.result import BatchSweep, Optimization, Trials
from kernelscope.tuning.result import Tuning
from kernelscope_web.common.leases import Leasable, Leases
from kernelscope_web.projects.models import Project
from kernelscope_web.runs.models import MAX_NAME_LENGTH, Run
from kernelscope_web.submissions.models.worker import ANY_GPU, CPU, DEFAULT_ENVIRONMENT, Worker, queue_name
from kernelscope_web.sweeps.models import Sweep
from kernelscope_web.teams.models import TeamScoped

COMPILERS = {".cu": "nvcc", ".hip": "hipcc"}
BUDGET_SECONDS, MAX_BUDGET_SECONDS = 300, 3600


class Kind(models.TextChoices):
    MODEL = "model"
    SCRIPT = "script"
    KERNEL = "kernel"
    PROGRAM = "program"


class Action(models.TextChoices):
    """An action is what the worker does with the code."""

    PROFILE = "profile"  # a kernel is evaluated first
    TRY = "try", "Try a fix"
    OPTIMIZE = "optimize"
    SWEEP = "sweep", "Batch sweep"
    TUNE = "tune"


RESULTS: dict[str, type] = {
    Action.TRY: Trials,
    Action.OPTIMIZE: Optimization,
    Action.SWEEP: BatchSweep,
    Action.TUNE: Tuning,
}


class Mode(models.TextChoices):
    INFERENCE = "inference"
    TRAINING = "training", "A training step"


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


PENDING = (State.QUEUED, State.RUNNING)


class Tasks(TeamScoped["Task"]):
    team_lookup = "project__team"


class Task(models.Model):
    """A task is the reference that kernels compete on. The same content is the same task, whatever its file's name."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="tasks")
    digest = models.CharField(max_length=64)
    name = models.CharField(max_length=MAX_NAME_LENGTH)

    objects = Tasks.as_manager()

    class Meta:
        ordering = ["name", "pk"]
        constraints = [models.UniqueConstraint(fields=["project", "digest"], name="one_task_per_content")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("submissions:leaderboard", args=[self.pk])


class Submissions(TeamScoped["Submission"], Leases["Submission"]):  # type: ignore[override]
    team_lookup = "project__team"

    def pending(self) -> "Submissions":
        """Return the queued and running submissions, in the order of the queue."""
        return self.filter(state__in=PENDING).order_by("pk")

    def cancel(self) -> None:
        self.pending().release(state=State.CANCELLED, finished_at=timezone.now())

    def listed(self) -> "Submissions":
        """Leave out the helpers of a tuning, which only lend it a worker."""
        return self.filter(parent=None)


class Submission(Leasable):
    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="submissions")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, on_delete=models.SET_NULL, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    # What to run, and where.
    kind = models.CharField(max_length=10, choices=Kind)
    entry = models.TextField()  # a script, or the file with Model, ModelNew or main
    reference = models.TextField(blank=True)  # a kernel's task file
    task = models.ForeignKey(Task, null=True, on_delete=models.CASCADE, related_name="submissions")
    mode = models.CharField(max_length=10, choices=Mode, default=Mode.INFERENCE)
    arguments = models.CharField(max_length=1000, blank=True)  # a script's or a program's, as a shell would split them
    compiler_flags = models.CharField(max_length=1000, blank=True)
    target = models.CharField(max_length=100)  # CPU, ANY_GPU or a GPU model
    environment = models.CharField(max_length=50, default=DEFAULT_ENVIRONMENT)

    # What to do with it.
    action = models.CharField(max_length=10, choices=Action, default=Action.PROFILE)
    fix = models.CharField(max_length=50, blank=True)  # to try
    budget = models.PositiveIntegerField(default=BUDGET_SECONDS)  # in seconds, to optimize or tune
    allow_numerics = models.BooleanField(default=False)
    batch_sizes = models.JSONField(default=list)  # empty for the worker's choice
    origin = models.ForeignKey(Run, null=True, on_delete=models.SET_NULL, related_name="follow_ups")  # to improve on
    parent = models.ForeignKey("self", null=True, on_delete=models.CASCADE, related_name="helpers")  # in a tuning

    # For its run.
    benchmark = models.CharField(max_length=100, blank=True)
    branch = models.CharField(max_length=200, blank=True)
    commit = models.CharField(max_length=64, blank=True)

    # Its way through the queue.
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    published_at = models.DateTimeField(default=timezone.now)
    attempt = models.PositiveIntegerField(default=0)
    worker = models.ForeignKey(Worker, null=True, on_delete=models.SET_NULL, related_name="submissions")
    device = models.CharField(max_length=100, blank=True)  # that it ran on
    stage = models.CharField(max_length=200, blank=True)
    log_length = models.PositiveIntegerField(default=0)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    # What came of it.
    error = models.TextField(blank=True)
    evaluation_json = models.JSONField(null=True)
    result_json = models.JSONField(null=True)  # of any action but a profile
    run = models.OneToOneField(Run, null=True, on_delete=models.SET_NULL, related_name="submission")
    sweep = models.OneToOneField(Sweep, null=True, on_delete=models.SET_NULL, related_name="submission")

    objects = Submissions.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("submissions:detail", args=[self.pk])

    @property
    def is_pending(self) -> bool:
        return self.state in PENDING

    @property
    def is_settled(self) -> bool:
        """Nothing more will happen to it, or to its run."""
        return not self.is_pending and not (self.run and self.run.job.is_pending)

    @property
    def queue(self) -> str:
        return queue_name(self.project.team_id, self.target)

    @property
    def target_label(self) -> str:
        return {CPU: "CPU", ANY_GPU: "Any GPU"}.get(self.target, self.target)

    @property
    def compiler(self) -> str | None:
        return COMPILERS.get(PurePosixPath(self.entry).suffix)

    @property
    def duration_ms(self) -> float | None:
        return (
            1e3 * ((self.finished_at or timezone.now()) - self.started_at).total_seconds() if self.started_at else None
        )

    @cached_property
    def evaluation(self) -> Evaluation | None:
        return msgspec.convert(self.evaluation_json, Evaluation) if self.evaluation_json else None

    @cached_property
    def result(self) -> Any:
        return msgspec.convert(self.result_json, RESULTS[self.action]) if self.result_json else None


class SubmissionFile(models.Model):
    """The content is stored under a generated name, which a rerun or an edited copy shares."""

    submission = models.ForeignKey(Submission, on_delete=models.CASCADE, related_name="files")
    path = models.TextField()
    size = models.PositiveBigIntegerField()
    sha256 = models.CharField(max_length=64)
    storage_name = models.CharField(max_length=100, db_index=True)
    is_of_task = models.BooleanField(default=False)  # the reference sees these files alone

    class Meta:
        ordering = ["path"]

    def __str__(self) -> str:
        return self.path

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix

    @property
    def is_editable(self) -> bool:
        return self.size <= settings.SUBMISSION_MAX_CODE_BYTES

    @cached_property
    def text(self) -> str:
        """Return the file's text, or only its start if it is too large to edit."""
        with default_storage.open(self.storage_name) as file:
            return file.read(settings.SUBMISSION_MAX_CODE_BYTES).decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def copy(self) -> "SubmissionFile":
        return SubmissionFile(path=self.path, size=self.size, sha256=self.sha256, storage_name=self.storage_name)


class LogChunk(models.Model):
    submission = models.ForeignKey(Submission, on_delete=models.CASCADE, related_name="log")
    end = models.PositiveIntegerField()  # the log's length with this chunk, in characters
    lease = models.UUIDField(null=True)  # with `number`, tells a chunk that is sent twice; None for the server's own
    number = models.PositiveIntegerField(default=0)
    text = models.TextField()

    class Meta:
        ordering = ["end"]

    def __str__(self) -> str:
        return self.text
