import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.conf import settings
from django.db import transaction
from django.forms.models import model_to_dict

from kernelscope_analysis import Options
from kernelscope_web.accounts.models import User
from kernelscope_web.projects.models import Project
from kernelscope_web.runs.grouping import Grouping, by_entry, by_inner_entry, together
from kernelscope_web.runs.labels import LabelsForm, set_tags
from kernelscope_web.runs.lifecycle import PRUNED, Upload, analyze_again, create_runs
from kernelscope_web.runs.models import MAX_NAME_LENGTH, Run
from kernelscope_web.runs.signals import run_relabelled
from kernelscope_web.ui.forms import EditForm, ListField, positive_number

_UNSAFE_CHARACTER = re.compile(r"[\x00-\x1f\x7f\\]")
_FILE_ENDING = re.compile(
    r"(?<=.)(\.(pt|trace|json|csv|txt|sqlite|db|rpd|ncu-rep|nsys-rep|tar|tgz|zip|gz|xz|zst))+$", re.IGNORECASE
)
_MAX_PART_BYTES, _MAX_PATH_BYTES = 240, 1000  # file systems stop at 255 for a name, and storage may add a suffix


def _step_ms_field() -> forms.FloatField:
    return positive_number(
        "Step time without the profiler, in ms",
        "The profiler slows the host down. Your own timing of a step makes predictions sharper than our estimate.",
    )


class _FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesForm(forms.Form):
    """`file` repeats, and so does `path`."""

    # An empty file is let through, so that it gets the same explanation as any other that is no profile.
    file = ListField(
        forms.FileField(allow_empty_file=True), widget=_FilesInput, error_messages={"required": "Choose a file."}
    )
    # A form's files lose their folders, so the page sends each one's relative path beside it.
    path = ListField(forms.CharField(strip=False), required=False)

    @property
    def max_bytes(self) -> int:
        return settings.MAX_UPLOAD_BYTES

    @property
    def max_files(self) -> int | None:
        return settings.DATA_UPLOAD_MAX_NUMBER_FILES

    def clean(self) -> None:
        if self.errors:
            return
        files = self.cleaned_data["file"]
        paths = self.cleaned_data["path"] or [file.name for file in files]
        if len(paths) != len(files):
            raise forms.ValidationError("Each file needs one path.")
        self.uploads = [Upload(checked_path(path), file) for path, file in zip(paths, files, strict=True)]
        folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
        if clash := folders.intersection(paths):
            raise forms.ValidationError(f"“{min(clash)}” is the name of both a file and a folder.")

    @property
    def error_text(self) -> str:
        return " ".join(str(message) for errors in self.errors.values() for message in errors)


class UploadForm(FilesForm, LabelsForm):
    """This form makes new runs of the uploaded files."""

    grouping = forms.ChoiceField(choices=[("separate", "separate"), ("together", "together")], required=False)
    step_ms = _step_ms_field()

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        self.parts = self._group()
        if not self.parts.batches:
            raise forms.ValidationError(self.parts.refusal)
        if len(self.parts.batches) > 1 and self.cleaned_data["step_ms"]:
            self.add_error("step_ms", "A step time fits one run. Leave it out, and enter it on each run's page.")

    def _group(self) -> Grouping:
        chosen, is_one_entry = self.cleaned_data["grouping"], len({upload.entry for upload in self.uploads}) == 1
        if chosen == "together":
            return together(self.uploads)
        if chosen == "separate" and is_one_entry:
            return by_inner_entry(self.uploads)
        return by_entry(self.uploads)

    def create_runs(self, project: Project, user: User) -> list[Run]:
        shared = {"project": project, "created_by": user, "step_ms": self.cleaned_data["step_ms"], **self.labels}
        batches = [(Run(name=run_name(batch), **shared), batch) for batch in self.parts.batches]
        return create_runs(batches, self.cleaned_data["tags"])


def checked_path(path: str) -> str:
    parts = path.split("/")
    if _UNSAFE_CHARACTER.search(path) or any(part in ("", ".", "..") for part in parts):
        raise forms.ValidationError(f"{path!r} is not a plain relative path. Rename the file.")
    if len(path.encode()) > _MAX_PATH_BYTES or any(len(part.encode()) > _MAX_PART_BYTES for part in parts):
        raise forms.ValidationError(f"The name “{path[:60]}…” is too long. Rename the file.")
    return path


def run_name(uploads: list[Upload]) -> str:
    first, *others = sorted({upload.entry for upload in uploads})
    rest = f" and {len(others)} more" if others else ""
    return _FILE_ENDING.sub("", first)[: MAX_NAME_LENGTH - len(rest)] + rest


class RunForm(EditForm, LabelsForm, forms.ModelForm):
    step_ms = _step_ms_field()
    step_range = forms.CharField(
        label="Range that marks a step",
        help_text="The name of an NVTX range or a record_function. Leave it empty, and the steps are found for you.",
        max_length=MAX_NAME_LENGTH,
        required=False,
    )
    peak_tflops = positive_number(
        "Peak matrix rate, in TFLOP/s", "Dense, at 16 bits, from the datasheet. Only for a GPU that we do not know."
    )
    bandwidth_gb_s = positive_number("Memory bandwidth, in GB/s", "From the datasheet, likewise.")

    class Meta:
        model = Run
        fields = ["name", "benchmark", "branch", "commit", "step_ms", "step_range", "peak_tflops", "bandwidth_gb_s"]

    field_order = ["name", "benchmark", "branch", "commit", "tags"]

    def __init__(self, data: Mapping[str, Any] | None, instance: Run) -> None:
        """A field that is not sent keeps its value, so the run's page can send the step time alone."""
        stored = model_to_dict(instance, self.Meta.fields) | {"tags": [tag.name for tag in instance.tags.all()]}
        sent = None if data is None else stored | dict(data.items())
        super().__init__(sent, initial=stored, instance=instance)

    def clean(self) -> None:
        if self.instance.pruned_at and self._changes_the_analysis:
            raise forms.ValidationError(PRUNED)

    @transaction.atomic
    def apply(self) -> None:
        changed = set(self.changed_data)
        # Only these columns, since a worker may be writing the others.
        self.instance.save(update_fields=changed - {"tags"})
        if "tags" in changed:
            set_tags(self.instance, self.cleaned_data["tags"])
        if changed & self.labels.keys():
            self.instance.refresh_from_db()
            run_relabelled.send(Run, run=self.instance)
        if self._changes_the_analysis:
            analyze_again(self.instance)

    @property
    def _changes_the_analysis(self) -> bool:
        return not set(self.changed_data).isdisjoint(Options.__struct_fields__)
