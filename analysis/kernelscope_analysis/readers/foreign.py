"""Name the profiles that have no reader, and say how to record one that has."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kernelscope_analysis.platforms import PLATFORMS
from kernelscope_analysis.readers.files.source import Source

_SEARCHED_BYTES = 1 << 16
_NSIGHT = "under `nsys profile --trace=cuda,nvtx`, and give that report."


class _Foreign(NamedTuple):
    mark: bytes  # a pattern of the file's start
    what: str
    instead: str
    is_chrome_trace: bool = False  # which the reader of PyTorch's traces would take for its own


_PROFILES = [
    _Foreign(
        rb"=== (Device|API) Timing Summary ===|Device Timeline[^\n]*\(append\)",
        "output of Intel's unitrace",
        PLATFORMS["intel"].timeline,
    ),
    _Foreign(
        rb'"name": ?"(RANK \d+ )?(HOST|DEVICE)<[^"]*>',
        "a timeline of Intel's unitrace",
        PLATFORMS["intel"].timeline,
        True,
    ),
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
        is_chrome_trace=True,
    ),
    _Foreign(
        rb'tensor_engine_active_time\w*"?[:\s]+[\d.]',
        "a summary of AWS Neuron's profiler, which has no kernels' times",
        "Of Trainium and Inferentia, only a `torch.profiler` trace that holds kernels can be read.",
    ),
    _Foreign(
        rb"Self CPU %[ ,;\t|]+Self CPU[ ,;\t|]+CPU total %",
        "a `key_averages` table of PyTorch's profiler, which has no timeline and cuts its names short",
        'Give the trace instead: `prof.export_chrome_trace("trace.json.gz")`.',
    ),
]


def is_chrome_trace(source: Source) -> bool:
    return source.is_json and any(each.is_chrome_trace for each in _matching(source))


def reason(source: Source) -> str | None:
    return next((f"{source.name} is {each.what}. {each.instead}" for each in _matching(source)), None)


def _matching(source: Source) -> Iterator[_Foreign]:
    return (each for each in _PROFILES if re.search(each.mark, source.head[:_SEARCHED_BYTES]))
