import secrets
import uuid
from collections.abc import Collection
from pathlib import PurePosixPath

from django.conf import settings
from django.db import models
from django.urls import reverse

from kernelscope_web.jobs.models import Job
from kernelscope_web.projects.models import Project
from kernelscope_web.teams.models import Right, TeamScoped

MAX_NAME_LENGTH = 200
NOT_YOUR_FILE = "An uploaded file can hold secrets, so only its uploader and the team’s admins may download it."


class Runs(TeamScoped["Run"]):
    team_lookup = "project__team"

    def analyzed(self) -> "Runs":
        return self.exclude(results_folder="")

    def for_lists(self) -> "Runs":
        return self.select_related("job", "project", "verdict").prefetch_related("tags")

    def page_of(self, sliced: "Runs") -> "Runs":
        """Select a page by its keys alone. Otherwise the database joins and sorts every whole row before it."""
        return self.filter(pk__in=sliced.values("pk"))


class Run(models.Model):
    """A run is an upload and its latest analysis. The report is in storage; the row holds what lists need."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="runs")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, on_delete=models.SET_NULL, related_name="runs")
    created_at = models.DateTimeField(auto_now_add=True)
    job = models.OneToOneField(Job, on_delete=models.PROTECT, related_name="run")

    # Where it stands in a history. A run with no benchmark is judged against nothing.
    benchmark = models.CharField(max_length=100, blank=True)
    branch = models.CharField(max_length=200, blank=True)
    commit = models.CharField(max_length=64, blank=True)
    committed_at = models.DateTimeField(null=True)  # from the client, where it knows the commit
    upload_key = models.CharField(max_length=100, blank=True)  # chosen by a client, so that it can safely send again
    pruned_at = models.DateTimeField(null=True)  # when the raw upload was deleted; the report stays

    # What the user entered: the fields of kernelscope_analysis.Options.
    step_ms = models.FloatField(null=True, blank=True)
    step_range = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    peak_tflops = models.FloatField(null=True, blank=True)
    bandwidth_gb_s = models.FloatField(null=True, blank=True)

    # From the last analysis that succeeded. They stay while another one runs, and if it fails.
    results_folder = models.CharField(max_length=200, blank=True)
    analysis_version = models.PositiveIntegerField(null=True)
    analyzed_at = models.DateTimeField(null=True)
    device = models.TextField(blank=True)
    headline = models.TextField(blank=True)
    real_ms = models.FloatField(null=True)
    real_is_measured = models.BooleanField(default=False)
    bound = models.CharField(max_length=20, blank=True)
    best_fix = models.TextField(blank=True)
    best_speedup = models.FloatField(null=True)

    # How the present request sees it: see access.py.
    may_change = False
    shared_as = ""  # the secret of the read-only link that led here
    step_kind = ""  # the kind of step that the page is of

    objects = Runs.as_manager()

    class Meta:
        ordering = ["-created_at"]
        indexes = [
            models.Index(fields=["project", "-created_at"], name="newest_runs_of_project"),
            models.Index(fields=["-created_at"], name="newest_runs"),
            models.Index(fields=["project", "benchmark", "results_folder", "created_at"], name="runs_of_benchmark"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["project", "upload_key"], condition=~models.Q(upload_key=""), name="one_run_per_upload_key"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return self.url("detail")

    def url(self, page: str, *arguments: str, step_kind: str | None = None) -> str:
        """Return the URL of a page of its report. A visitor stays under the share link that they came by."""
        namespace, key = ("shared", self.shared_as) if self.shared_as else ("runs", str(self.pk))
        kind = self.step_kind if step_kind is None else step_kind
        return reverse(f"{namespace}:{page}", args=[key, *filter(None, [kind]), *arguments])

    @property
    def folder(self) -> str:
        return f"runs/{self.pk}"

    @property
    def upload_folder(self) -> str:
        return f"{self.folder}/upload"

    @property
    def may_analyze(self) -> bool:
        return self.may_change and not self.pruned_at

    @property
    def has_added_files(self) -> bool:
        return self.files.filter(is_added=True).exists()

    @property
    def has_failed(self) -> bool:
        """A run that has a report has not failed, even if a later analysis did."""
        return self.job.has_failed and not self.results_folder

    @property
    def holds_separate_recordings(self) -> bool:
        return self.has_failed and " are separate recordings, " in self.job.error

    @property
    def can_be_split(self) -> bool:
        """Added files may be another user's, and a new run's files all count as its uploader's."""
        return self.holds_separate_recordings and self.files.count() > 1 and not self.has_added_files


class Tag(models.Model):
    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="tags")
    name = models.CharField(max_length=50, db_index=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="each_tag_once")]

    def __str__(self) -> str:
        return self.name


def new_secret() -> str:
    return secrets.token_urlsafe(24)


class ShareLinks(TeamScoped["ShareLink"]):
    team_lookup = "run__project__team"


class ShareLink(models.Model):
    """A share link shows a run's report, but not its upload, to whoever has it. Deleting the row revokes it."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="share_links")
    secret = models.CharField(max_length=32, unique=True, default=new_secret)
    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, on_delete=models.SET_NULL, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    objects = ShareLinks.as_manager()

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return f"A link to {self.run}"

    def get_absolute_url(self) -> str:
        return reverse("shared:detail", args=[self.secret])


class RunFile(models.Model):
    """This is one file of the upload, unchanged."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="files")
    path = models.TextField()  # inside the run's upload folder
    size = models.PositiveBigIntegerField()
    is_added = models.BooleanField(default=False)  # after the first upload; only such a file can be removed
    added_by = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, on_delete=models.SET_NULL, related_name="+")

    class Meta:
        ordering = ["path"]

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def entry(self) -> str:
        """Return the top-level file or folder that it came as, or in."""
        return PurePosixPath(self.path).parts[0]

    @property
    def storage_name(self) -> str:
        return f"{self.run.upload_folder}/{self.path}"

    def may_be_downloaded_by(self, user_id: int | None, rights: Collection[Right]) -> bool:
        """Any uploaded file can hold secrets, such as the profiled program's environment or its command line."""
        uploader_id = self.added_by_id if self.is_added else self.run.created_by_id
        return Right.ADMIN in rights or (user_id is not None and user_id == uploader_id)


class KernelTotal(models.Model):
    """This sums one kernel in one run, so that it can be followed across runs without opening their reports."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="kernel_totals")
    kernel_id = models.CharField(max_length=64, db_index=True)  # Hotspot.id, the same in every run
    short_name = models.TextField()
    kind = models.CharField(max_length=30)
    calls = models.PositiveBigIntegerField()
    total_ns = models.BigIntegerField(null=True)
    calls_per_step = models.FloatField(null=True)
    ms_per_step = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "kernel_id"], name="one_total_per_kernel")]

    def __str__(self) -> str:
        return self.short_name
