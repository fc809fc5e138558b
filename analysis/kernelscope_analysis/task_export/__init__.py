"""Export a hotspot as a task file in KernelBench's convention.

launches ─▶ the operator's calls ─ arguments ─▶ numbers and tensors ─ recipes, tensors ─▶ source

The file is made of this package's own text and of numbers. No text of a trace reaches it.
"""

from collections.abc import Iterable
from contextlib import suppress

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.profile import Profile
from kernelscope_analysis.report import Hotspot
from kernelscope_analysis.task_export.launches import OperatorCall, calls_by_kernel, enclosing_calls, stored_launches
from kernelscope_analysis.task_export.recipes import why_unsupported
from kernelscope_analysis.task_export.source import TaskFile, has_recipe, task_file

__all__ = ["TaskFile", "export_task", "exportable_kernels", "stored_launches"]


def export_task(profiles: Iterable[Profile], spot: Hotspot) -> TaskFile:
    """Export the call that takes most of the kernel's time, or raise InputError with the reason why not."""
    calls = next(filter(None, (enclosing_calls(profile, spot.name) for profile in profiles)), [])
    return _task(calls, spot.name)


def exportable_kernels(profile: Profile) -> set[str]:
    """Return the names of the kernels for which `export_task` writes a file."""
    found = set()
    for name, calls in calls_by_kernel(profile):
        with suppress(InputError):
            _task(calls, name)
            found.add(name)
    return found


def _task(calls: list[OperatorCall], kernel_name: str) -> TaskFile:
    if not calls:
        raise InputError(
            "The recording does not say which PyTorch operator launched this kernel, as with a CUDA graph, "
            "a kernel launched directly, or another profiler. Record eager PyTorch with `kernelscope.profile()`."
        )
    refusals = []
    for call in filter(has_recipe, calls):  # a vendor's operator has none, and the portable one above it does
        try:
            return task_file(call, kernel_name)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0] if refusals else InputError(why_unsupported(calls[0].operator))
