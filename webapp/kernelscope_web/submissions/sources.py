"""A form's code is gathered in this order: the files that it starts from, what is typed, and the uploads."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from django.core.exceptions import ValidationError
from django.core.files.base import ContentFile

from kernelscope.examples import EXAMPLES
from kernelscope_web.runs.lifecycle import Upload
from kernelscope_web.submissions.contents import task_text
from kernelscope_web.submissions.files import Intake
from kernelscope_web.submissions.models import Kind, Submission, SubmissionFile, Task
from kernelscope_web.submissions.plans import Origin, Sources

TYPED_ENTRY: dict[str, str] = {
    Kind.MODEL: "model.py",
    Kind.SCRIPT: "train.py",
    Kind.KERNEL: "submission.py",
    Kind.PROGRAM: "main.cu",
}
TYPED_REFERENCE = "task.py"


def gather(intake: Intake, data: Mapping[str, Any], uploads: Iterable[Upload]) -> Sources:
    has_task = data["task"] or data["reference"] or data["reference_code"].strip()
    sources = Sources(kind=data["kind"] or (Kind.KERNEL if has_task else ""), files=intake.files)
    if data["based_on"]:
        _start_from_submission(intake, sources, data["based_on"])
    elif data["task"]:
        _start_from_task(intake, sources, data["task"])
    sources.origins = dict.fromkeys(intake.files, Origin.KEPT)

    if _is_new(text := data["reference_code"], intake.files.get(sources.reference)):
        own_file = sources.reference if sources.reference != sources.entry else ""
        sources.reference = data["reference"] or own_file or _other_than(sources.entry, TYPED_REFERENCE)
        _add_typed(intake, sources, sources.reference, text)
    if _is_new(text := data["code"], intake.files.get(sources.entry)):
        if not sources.kind:
            raise ValidationError("Code that is sent as text needs its `kind`.")
        usual = "main.hip" if sources.kind == Kind.PROGRAM and "<hip/" in text else TYPED_ENTRY[sources.kind]
        sources.entry = data["entry"] or sources.entry or _other_than(sources.reference, usual)
        _add_typed(intake, sources, sources.entry, text)
    for upload in uploads:
        sources.origins |= dict.fromkeys(intake.add(*upload), Origin.UPLOADED)
    if not intake.files:
        raise ValidationError("There is nothing to run. Type some code, or choose files.")
    intake.check()
    return sources


def task_file(task: Task) -> SubmissionFile | None:
    """Return the task's file as its latest submission has it, or None once they are all deleted."""
    latest = task.submissions.first()
    return latest.files.filter(path=latest.reference).first() if latest else None


def _start_from_submission(intake: Intake, sources: Sources, original: Submission) -> None:
    intake.keep(original.files.all())
    sources.kind = sources.kind or original.kind
    if sources.kind == original.kind:
        sources.entry, sources.reference = original.entry, original.reference


def _start_from_task(intake: Intake, sources: Sources, task: Task) -> None:
    if not (file := task_file(task)):
        return
    others = file.submission.files.filter(is_of_task=True).exclude(pk=file.pk)
    if (text := task_text(file)) == file.text:
        intake.keep([file, *others])
        sources.reference = file.path
    else:  # the file also holds someone's kernel
        intake.keep(others)
        sources.reference = str(PurePosixPath(file.path).with_name(TYPED_REFERENCE))
        intake.add(sources.reference, ContentFile(text.encode()))


def _is_new(text: str, shown: SubmissionFile | None) -> bool:
    """An editor that still holds the file that it was filled with adds nothing."""
    return bool(text.strip()) and not (shown and _comparable(text) == _comparable(shown.text))


def _add_typed(intake: Intake, sources: Sources, path: str, text: str) -> None:
    origin = Origin.EXAMPLE if _comparable(text) in _example_texts() else Origin.TYPED
    content = ContentFile(text.replace("\r\n", "\n").encode())  # browsers send CRLF
    sources.origins |= dict.fromkeys(intake.add(path, content), origin)


def _other_than(taken: str, name: str) -> str:
    return f"typed_{name}" if name == taken else name


def _comparable(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


@cache
def _example_texts() -> set[str]:
    return {_comparable(path.read_text()) for example in EXAMPLES.values() for path in example.paths}
