"""Say why an input cannot be analysed, and what to give instead. No message quotes a file's content."""

import re

from kernelscope_analysis.profile import Profile
from kernelscope_analysis.readers import foreign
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
_XLA = "holds no work of a GPU or a TPU. Run the program on one, and wait for its results before the trace ends."
_RECORDING_ADVICE = {
    "PyTorch": "is a trace of the CPU alone: it holds no GPU kernels. Record it again with the model on its device, "
    "and with that device among the `activities`, such as `ProfilerActivity.CUDA` or `ProfilerActivity.XPU`.",
    "Ascend": "holds no NPU kernels. Record it again with `torch_npu.profiler.ProfilerActivity.NPU`.",
    "XPlane": _XLA,
    "JAX": _XLA,
    "Proton": "holds no kernels. Launch some between `proton.start` and `proton.finalize`.",
    "Perfetto": "is a Perfetto trace without the GPU events of rocprofv3 or rocprof-sys, which are all that is read.",
    "rocprof Perfetto": "holds no kernel dispatches. Record with `rocprofv3 --kernel-trace`, or give rocprof-sys "
    "`ROCPROFSYS_ROCM_DOMAINS=hip_runtime_api,kernel_dispatch,memory_copy`.",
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
    return next((f"{source.name} {reason}" for reason in reasons), None) or foreign.reason(source)


def unknown(names: list[str]) -> str:
    subject = f"{names[0]} is not" if len(names) == 1 else f"None of the {len(names):,} files, such as {names[0]}, is"
    return (
        f"{subject} a profile that Kernelscope reads. It reads the profiles of PyTorch, JAX, TensorFlow and "
        "Proton, and the output of Nsight Systems, Nsight Compute, nvprof, AMD's rocprof tools and Ascend's profiler."
    )


def no_kernels(profile: Profile) -> str:
    advice = (text for start, text in _RECORDING_ADVICE.items() if profile.format.startswith(start))
    if any(" is cut off" in warning or " is damaged" in warning for warning in profile.warnings):
        return f"{profile.source} is cut off or damaged, and no kernel in it could be saved. Copy or record it again."
    if any(device.vendor for device in profile.devices.values()) and profile.format.startswith("PyTorch"):
        return f"{profile.source} holds a device's runtime calls, but none of its kernels. Record with its activity."
    return " ".join([profile.source, next(advice, "holds no GPU kernels."), *profile.warnings[:1]])
