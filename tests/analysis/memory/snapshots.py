"""Recorded snapshots, and small ones that a test makes up."""

import json
import lzma
import pickle
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import kernelscope_web
from kernelscope_analysis import analyze
from tests.analysis.recorded import RECORDINGS

MB = 10**6
MEASURED = json.loads((RECORDINGS / "memory/measured.json").read_text())
OUT_OF_MEMORY = Path(kernelscope_web.__file__).parent / "demo/recordings/out_of_memory.pickle.xz"


def path_of(name):
    return OUT_OF_MEMORY if name == "out_of_memory" else RECORDINGS / f"memory/{name}.pickle.xz"


def content_of(name):
    return lzma.decompress(path_of(name).read_bytes())


def loaded(name):
    return pickle.loads(content_of(name))


@cache
def memory_of(name):
    return analyze(path_of(name)).report.memory


def analysis_of(*contents):
    with TemporaryDirectory() as folder:
        for number, content in enumerate(contents):
            Path(folder, f"rank{number}").write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))
        return analyze(folder)


def held(memory):
    return {share.key: share.bytes for share in memory.at_peak}


def causes(memory):
    return [finding.cause for finding in memory.findings]


def frames(*places):
    """Each place is "file:function:line", outermost first."""
    parts = [place.split(":") for place in ("train.py:<module>:1", *places)]
    return [{"filename": file, "name": name, "line": int(line)} for file, name, line in reversed(parts)]


class Job:
    """A training job of one layer, in which every block has a segment to itself."""

    def __init__(self):
        self.events, self.blocks = [], {}
        self.allocate(100 * MB, frames("torch/nn/modules/linear.py:__init__:1"))

    def allocate(self, size, stack=()):
        address = len(self.events) << 36
        self.blocks[address] = {"size": size, "state": "active_allocated", "frames": list(stack)}
        for action in ("segment_alloc", "alloc"):
            self.events.append({"action": action, "addr": address, "size": size, "frames": list(stack)})
        return address

    def free(self, *addresses):
        for address in addresses:
            size = self.blocks.pop(address)["size"]
            self.events += [
                {"action": each, "addr": address, "size": size} for each in ("free_requested", "segment_free")
            ]

    def forward(self, size):
        return self.allocate(size, frames("torch/nn/modules/module.py:_call_impl:1", "model.py:forward:5"))

    def step(self, activations=1000 * MB, leak=0):
        saved = self.forward(activations)
        if leak:
            self.allocate(leak, frames("train.py:log:9"))
        gradient = self.allocate(100 * MB)
        self.free(saved)
        self.free(self.allocate(512, frames("torch/optim/sgd.py:step:1")), gradient)
        return self

    def fail(self, size, free=0):
        stack = frames("torch/nn/modules/module.py:_call_impl:1", "model.py:forward:5")
        self.events.append({"action": "oom", "size": size, "device_free": free, "frames": stack})
        return self

    def snapshot(self):
        segments = [
            {"address": address, "total_size": block["size"], "allocated_size": block["size"], "blocks": [block]}
            for address, block in self.blocks.items()
        ]
        return {"segments": segments, "device_traces": [self.events]}

    def memory(self):
        return analysis_of(self.snapshot()).report.memory


def job(steps=4, **settings):
    made = Job()
    for _ in range(steps):
        made.step(**settings)
    return made
