"""Whether the submission's own kernel is what runs. The source gives hints; only a run gives a verdict."""

import re
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from kernelscope.evaluation.calls import Words
from kernelscope.evaluation.processes import SubmissionProcess
from kernelscope.harness.child_process import ChildError
from kernelscope_analysis.formatting import percent

MINOR_SHARE = 0.3  # below this, KernelGYM does not count a sample as a kernel


class _Inspected(Struct):
    settings: Annotated[list[Words], Meta(max_length=20)]
    ran: bool | None = None
    share: Annotated[float, Meta(ge=0, le=1)] | None = None


class OwnWork(NamedTuple):
    share: float | None
    fault: str | None
    notes: list[str]


def inspect_submission(submission: SubmissionProcess, on_gpu: bool) -> OwnWork:
    source = submission.source
    try:
        seen = submission.ask("inspect", _Inspected)
    except ChildError as error:
        seen, notes = _Inspected([]), [f"Its kernels could not be profiled. {error}"]
    else:
        notes = ["The profiler saw no GPU work, so it gives no share."] if on_gpu and seen.ran is None else []

    has_gpu_kernel = bool(re.search(r"__global__|@triton\.jit", source))
    # Calls through ctypes or torch.ops leave no trace in Python.
    has_extension = "load_inline(" in source and not has_gpu_kernel and not re.search(r"ctypes|torch\.ops", source)
    fault = None
    if seen.ran is False and (has_gpu_kernel if on_gpu else has_extension):
        fault = "it defines a kernel that never runs, so PyTorch does all the work"
    elif seen.share == 0:
        notes.append("It runs no kernel of its own: PyTorch's take all of its GPU time.")
    elif seen.share is not None and seen.share < MINOR_SHARE:
        notes.append(f"Its own kernels take only {percent(seen.share)} of its GPU time. PyTorch's take the rest.")
    elif has_gpu_kernel and not on_gpu:
        notes.append("It defines a GPU kernel, which a run on the CPU does not test.")

    if re.search(r"ModelNew\s*[(=]\s*(\w+\.)?Model\b", source):
        notes.append("`ModelNew` builds on `Model`, so some of what was timed may be the reference's code.")
    if re.search(r"(?m)^[ \t]*except\b", source):
        notes.append("It catches exceptions, so a kernel that fails may have fallen back to PyTorch.")
    if seen.settings:
        notes.append(f"It changed global settings, which the baselines did not see: {', '.join(seen.settings)}.")
    return OwnWork(seen.share, fault, notes)
