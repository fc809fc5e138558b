"""A plan says what a submission will run, out of its starting files, the typed code and the uploads."""

from dataclasses import dataclass, field
from enum import StrEnum

from django.core.exceptions import ValidationError

from kernelscope_web.submissions import contents, dependencies
from kernelscope_web.submissions.models import Kind, SubmissionFile


class Origin(StrEnum):
    KEPT = "unchanged"  # of an earlier submission or a leaderboard's task
    EXAMPLE = "the example"
    TYPED = "from the editor"
    UPLOADED = "uploaded"


@dataclass
class Sources:
    """`kind`, `entry` and `reference` say what would run if nothing were uploaded."""

    kind: str = ""
    entry: str = ""
    reference: str = ""
    files: dict[str, SubmissionFile] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)

    def of(self, origin: Origin) -> dict[str, SubmissionFile]:
        return {path: file for path, file in self.files.items() if self.origins[path] == origin}


@dataclass(frozen=True)
class SubmissionPlan:
    kind: Kind
    entry: str
    reference: str  # empty but for a kernel
    files: dict[str, SubmissionFile]
    unused: set[str]  # nothing that runs is seen to import or open these


def make_plan(sources: Sources, named_entry: str, named_reference: str) -> SubmissionPlan:
    """Choose the entry and the task. An upload replaces either one, unless the replaced code imports it."""
    files, held = dict(sources.files), {sources.entry, sources.reference} & sources.files.keys()
    imported = {path for each in held for path in dependencies.files_named_by(files, each)} - held
    offered = {path: file for path, file in sources.of(Origin.UPLOADED).items() if path not in imported}

    kind = _kind(sources, offered, named_entry)
    entry = _entry(sources, offered, kind, named_entry)
    reference = _reference(sources, offered, entry, named_reference) if kind == Kind.KERNEL else ""
    used = {path for each in (entry, reference) if each for path in dependencies.files_used_by(files, each)}
    if kind == Kind.PROGRAM:
        used |= {path for path in files if path.endswith(dependencies.C_SOURCES)} - held
    if kind == Kind.SCRIPT:  # its arguments and its settings may name any file
        used |= files.keys() - held

    replacements = [path for path in (entry, reference) if path in offered]
    for path in held - used - offered.keys():
        if sources.origins[path] == Origin.TYPED:
            raise ValidationError(
                f"`{(replacements or [entry])[0]}` would run in place of the code that you typed. "
                "Empty the editor, or remove the file."
            )
        if replacements:
            del files[path]
    if not named_entry and sources.origins[entry] in (Origin.KEPT, Origin.EXAMPLE):
        _check_uploads_count(sources, used, kind, entry)
    return SubmissionPlan(kind, entry, reference, files, files.keys() - used)


def _kind(sources: Sources, offered: contents.Files, named_entry: str) -> Kind:
    """The user's new code says more than the tab that it was given on."""
    new = {**offered, **sources.of(Origin.TYPED)}
    found = [] if named_entry else contents.kinds_in(new)
    is_task = sources.kind == Kind.KERNEL and Kind.MODEL in found
    is_as_chosen = sources.kind in (Kind.PROGRAM, Kind.SCRIPT) and sources.kind in found
    if found and not is_task and not is_as_chosen:
        return found[0]
    return Kind(sources.kind) if sources.kind else contents.kind_of(sources.files, named_entry)


def _entry(sources: Sources, offered: contents.Files, kind: Kind, named: str) -> str:
    candidates = (
        contents.candidates(offered, kind)
        or ([sources.entry] if sources.entry and kind == sources.kind else [])
        or contents.candidates(sources.of(Origin.TYPED), kind)
        or contents.candidates(sources.files, kind)
    )
    return contents.choose(sources.files, kind, candidates, named, "entry")


def _reference(sources: Sources, offered: contents.Files, entry: str, named: str) -> str:
    """A kernel's file often repeats a task. That counts only where the user has given no other."""

    def others_in(files: contents.Files) -> list[str]:
        return [path for path in contents.candidates(files, Kind.MODEL) if path != entry]

    held = sources.reference or (sources.entry if sources.kind == Kind.MODEL else "")
    origin = sources.origins.get(held)
    is_given = origin == Origin.TYPED or (origin not in (None, Origin.EXAMPLE) and held != sources.entry)
    candidates = (
        others_in(offered)
        or ([held] if is_given else [])
        or contents.candidates({entry: sources.files[entry]}, Kind.MODEL)
        or ([held] if origin else [])
        or others_in(sources.files)
    )
    return contents.choose(sources.files, Kind.MODEL, candidates, named, "reference")


def _check_uploads_count(sources: Sources, used: set[str], kind: Kind, entry: str) -> None:
    """Code that the user did not write must not be reported on as if it were their upload."""
    uploaded = sources.of(Origin.UPLOADED).keys()
    ignored = sorted(path for path in uploaded - used if path.endswith(dependencies.CODE) or not uploaded & used)
    if ignored:
        raise ValidationError(
            f"`{ignored[0]}` would be ignored, and `{entry}` would run unchanged. A file takes its place if it defines "
            f"{contents.required_of(kind)}. To run `{entry}` anyway, name it as the entry."
        )
