"""Say why an input cannot be analysed, and what to give instead. No message quotes a file's content."""

import re

from kernelscope_analysis.profile import Profile
from kernelscope_analysis.readers.files.source import Source

_NSYS_STATS = "Give the SQLite export, or add `--format csv`."
_UNSUPPORTED = {
    rb"\Aversion https://git-lfs": "is a Git LFS pointer, not the profile itself. Fetch it with `git lfs pull`.",
    rb"\A(PK\x03\x04|\xd0\xcf\x11\xe0)": "is a spreadsheet workbook. Give the CSV file that the profiler wrote.",
    rb"\A\x80[\x02-\x05]": "is a Python pickle, but no memory snapshot of PyTorch. Nothing in it was run.",
    rb"\A(7z\xbc\xaf|Rar!)": "is an archive of a kind that Kernelscope does not open. Use zip or tar.",
    rb"(?i)\A\s*<(!doctype html|html)": "is a web page, perhaps from a download that failed. Fetch the profile again.",
    rb"(?s)\ASQLite format 3.*StringTable": "is an nvprof database. Export it: "
    "`nvprof --import-profile FILE --print-gpu-trace --csv --log-file trace.csv`",
    rb"\ASQLite format 3": "is a database, but no export of Nsight Systems or of an AMD profiler.",
    rb"(?s)\A\n.{0,400}/(device|host):": "is an XPlane file. Give the `trace.json.gz` that lies beside it.",
    rb"\A\n[^\n]{0,200}[\x00-\x08]": "may be a Perfetto trace. With rocprofv3, record with `--output-format csv`.",
    rb"(Line No|Address)\W{1,5}Source\W": "is a source page of Nsight Compute that a spreadsheet has changed. "
    "Give the file as `ncu` wrote it.",
    rb"Time ?\(%\) +Total Time": f"is the console output of `nsys stats`. {_NSYS_STATS}",
    rb"Time ?\(%\)\W+Total Time": "is an `nsys stats` report without kernels. "
    "Give the SQLite export, or the report `cuda_gpu_trace` or `cuda_gpu_kern_sum`.",
    rb"==\d+== (NVPROF|Profiling)": "is output of nvprof, but no CSV of kernel times. "
    "Record with `nvprof --print-gpu-trace --csv --log-file trace.csv`.",
    rb"ERR_NVGPUCTRPERM": "holds no counters: `ncu` was not allowed to read them (ERR_NVGPUCTRPERM). Run it as root.",
    rb"==(PROF|ERROR|WARNING)== ": "is output of `ncu` without results. If it ran with `--export`, give that report.",
}
_RECORDING_ADVICE = {
    "PyTorch": "is a trace of the CPU alone: it holds no GPU kernels. Record it again with "
    "`activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]`, with the model on the GPU.",
    "Nsight Systems": "holds no GPU kernels. Record with `nsys profile --trace=cuda,nvtx --cuda-graph-trace=node`.",
    "Nsight Compute source": "holds source lines alone. Give it together with the report's `--page raw`.",
    "roc": "holds no kernel dispatches. Give the run's whole folder, recorded with `rocprofv3 --kernel-trace`.",
}


def unsupported_reason(source: Source) -> str | None:
    """Explain why a file that looks like a profile has no reader, or return None for an unrelated file."""
    if not source.head.strip():
        if source.cut_off:
            return f"{source.name} is cut off or damaged: nothing in it can be unpacked. Copy it again."
        return f"{source.name} is empty. Export the profile again, once the profiler has stopped."
    heads = (source.raw_head, source.head)
    reasons = (reason for mark, reason in _UNSUPPORTED.items() for head in heads if re.search(mark, head))
    return next((f"{source.name} {reason}" for reason in reasons), None)


def unknown(names: list[str]) -> str:
    subject = f"{names[0]} is not" if len(names) == 1 else f"None of the {len(names):,} files, such as {names[0]}, is"
    return (
        f"{subject} a profile that Kernelscope reads. It reads PyTorch and JAX traces, and the output of "
        "Nsight Systems, Nsight Compute, nvprof and AMD's rocprof tools."
    )


def no_kernels(profile: Profile) -> str:
    advice = (text for start, text in _RECORDING_ADVICE.items() if profile.format.startswith(start))
    if any(" is cut off" in warning or " is damaged" in warning for warning in profile.warnings):
        return f"{profile.source} is cut off or damaged, and no kernel in it could be saved. Copy or record it again."
    return " ".join([profile.source, next(advice, "holds no GPU kernels."), *profile.warnings[:1]])
