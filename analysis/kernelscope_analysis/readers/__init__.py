"""Read files into Profiles. A format is recognised by its content, never by a file's name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.formatting import plural
from kernelscope_analysis.options import Progress
from kernelscope_analysis.profile import Profile
from kernelscope_analysis.readers import refusals
from kernelscope_analysis.readers.captures import attach_captures
from kernelscope_analysis.readers.files.limits import LimitError
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.files.unpacker import Unpacker
from kernelscope_analysis.readers.formats.amd.assembly import assemble
from kernelscope_analysis.readers.formats.amd.part import Part
from kernelscope_analysis.readers.formats.ascend import kernel_csv
from kernelscope_analysis.readers.formats.native import bundle
from kernelscope_analysis.readers.formats.xla import trace_json
from kernelscope_analysis.readers.merge import has_kernels, merge
from kernelscope_analysis.readers.registry import read_file

_MAX_NAMED = 3  # of the files that are left out


def read(paths: Sequence[Path], progress: Progress = lambda stage, share: None) -> list[Profile]:
    """Read one run, and return a profile per process in the order of their ranks. Each has at least one kernel,
    unless the run is memory snapshots alone.

    A file that cannot be used is left out with a warning, unless no other can.
    """
    files, found = Unpacker(paths, progress), _Found()
    try:
        for source in files:
            found.add(source)
    except OSError as error:
        raise InputError(f"The input cannot be unpacked: {error.strerror}.") from error
    found.failures += files.failures
    found.profiles = attach_captures(kernel_csv.joined(trace_json.without_copies(found.profiles)))
    profiles = found.profiles + assemble(found.parts)
    found.apply_manifests(profiles)
    if not any(has_kernels(profile) or profile.snapshots for profile in profiles):
        reasons = [*found.failures, *map(refusals.no_kernels, profiles), *files.warnings]
        fallback = refusals.unknown(found.unrelated) if found.unrelated else "There is no file to analyse."
        raise InputError(reasons[0] if reasons else fallback)
    run = merge(profiles) if any(map(has_kernels, profiles)) else [next(each for each in profiles if each.snapshots)]
    snapshots = [replace(snapshot, rank=each.rank) for each in profiles for snapshot in each.snapshots]
    for profile in run:
        profile.snapshots = snapshots
    run[0].warnings += files.warnings + found.warnings()
    return run


def without_unused_files(warnings: Sequence[str]) -> list[str]:
    """Return the warnings for someone outside the team, who must not learn what else lay beside the profile."""
    kept = [warning for warning in warnings if not warning.startswith(("Left out: ", "Skipped "))]
    return kept + ["Some of the uploaded files were left out."] * (len(kept) < len(warnings))


class _Found:
    def __init__(self) -> None:
        self.profiles: list[Profile] = []
        self.parts: list[Part] = []
        self.failures: list[str] = []
        self.unrelated: list[str] = []
        self._places: dict[str, tuple[str, ...]] = {}  # by the file's name
        self._manifests: list[tuple[tuple[str, ...], bundle.Manifest]] = []

    def add(self, source: Source) -> None:
        try:
            contents = read_file(source)
        except LimitError:
            raise
        except InputError as error:
            self.failures.append(str(error))
            return
        if contents is None and (reason := refusals.unsupported_reason(source)):
            self.failures.append(reason)
        elif contents is None:
            self.unrelated.append(source.name)
        else:
            self.profiles += [content for content in contents if isinstance(content, Profile)]
            self.parts += [content for content in contents if isinstance(content, Part)]
            self._manifests += [(source.place[:-1], each) for each in contents if isinstance(each, bundle.Manifest)]
            self._places[source.name] = source.place

    def apply_manifests(self, profiles: Sequence[Profile]) -> None:
        for folder, manifest in sorted(self._manifests, key=lambda found: -len(found[0])):
            inside = [each for each in profiles if self._places.get(each.source, ())[: len(folder)] == folder]
            bundle.describe(inside, manifest)

    def warnings(self) -> list[str]:
        idle = [each for each in self.profiles if not (has_kernels(each) or each.snapshots) and each.counters is None]
        failures = self.failures + [refusals.no_kernels(profile) for profile in idle]
        warnings = [f"Left out: {failure}" for failure in failures[:_MAX_NAMED]]
        if more := len(failures[_MAX_NAMED:]):
            warnings.append(f"{plural(more, 'more file')} could not be used.")
        if self.unrelated:
            examples = ", ".join(self.unrelated[:2]) + (", …" if len(self.unrelated) > 2 else "")
            files = plural(len(self.unrelated), "file that is not a profile", "files that are not profiles")
            warnings.append(f"Skipped {files}: {examples}")
        return warnings
