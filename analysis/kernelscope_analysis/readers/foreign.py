"""Name the profiles that have no reader, and say how to record one that has."""

import re
from typing import NamedTuple

from kernelscope_analysis.platforms import PLATFORMS
from kernelscope_analysis.readers.files.source import Source

_NSIGHT = "under `nsys profile --trace=cuda,nvtx`, and give that report."
_NEURON = (
    "Kernelscope does not read the profiles of Trainium or Inferentia: open it with AWS's own tools. "
    "It reads a `torch.profiler` trace that holds the device's kernels."
)


class _Foreign(NamedTuple):
    mark: bytes  # a pattern of the file's start
    what: str
    instead: str


_PROFILES = [
    _Foreign(
        rb"=== (Device|API) Timing Summary ===|Device Timeline[^\n]*\(append\)",
        "output of Intel's unitrace",
        PLATFORMS["intel"].timeline,
    ),
    _Foreign(rb'"name": ?"DEVICE<[^"]*>', "a timeline of Intel's unitrace", PLATFORMS["intel"].timeline),
    _Foreign(
        rb'\A\s*\[\s*\{\s*"count"\s*:\s*\d+\s*\}\s*,\s*\{[^{}]*"averageMs"',
        "a layer profile of TensorRT's trtexec, which times layers and not kernels",
        f"Run trtexec {_NSIGHT}",
    ),
    _Foreign(rb'\A\s*\[\s*\{[^{}]*"startComputeMs"', "a timing file of TensorRT's trtexec", f"Run trtexec {_NSIGHT}"),
    _Foreign(rb"&&&& RUNNING TensorRT\.trtexec", "a log of TensorRT's trtexec", f"Run trtexec {_NSIGHT}"),
    _Foreign(
        rb'\A\s*\[\s*\{\s*"cat"\s*:\s*"(Session|Node)"',
        "a profile of ONNX Runtime, which times the graph's nodes on the host",
        "Run the program under its GPU's profiler: `kernelscope record -- COMMAND` chooses it.",
    ),
    _Foreign(rb'"(tensor_engine_active_time\w*|neff_header|neff_node)"', "a profile of AWS Neuron", _NEURON),
    _Foreign(rb"(?s)\A\x08.{0,4096}nrt_(execute|load|init)", "a system trace of AWS Neuron", _NEURON),
    _Foreign(
        rb"Self CPU %[ ,;\t|]+Self CPU[ ,;\t|]+CPU total %",
        "a `key_averages` table of PyTorch's profiler, which has no timeline and cuts its names short",
        'Give the trace instead: `prof.export_chrome_trace("trace.json.gz")`.',
    ),
]


def reason(source: Source, among_json: bool = False) -> str | None:
    """Return the message for a known profile of another tool. Some are Chrome traces, which a reader would take."""
    if among_json and not source.is_json:
        return None
    start = source.head[:65536]
    found = next((each for each in _PROFILES if re.search(each.mark, start)), None)
    return found and f"{source.name} is {found.what}. {found.instead}"
