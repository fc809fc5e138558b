"""Answer what-if questions about several fixes at once, or a faster kernel. A stored replay needs no trace."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from kernelscope_analysis.assembly import slices
from kernelscope_analysis.assembly.details import DescribedStep
from kernelscope_analysis.errors import InputError
from kernelscope_analysis.names import stable_id
from kernelscope_analysis.profile import mapped
from kernelscope_analysis.replay.edit import FACTORS, UNCHANGED, Edit, TimeScale
from kernelscope_analysis.replay.graph import Graph, Job
from kernelscope_analysis.replay.model import RealStep
from kernelscope_analysis.report import WhatIf

REPLAY_FORMAT = 1

_GRAPH_ARRAYS = [part.name for part in fields(Graph) if part.name != "job"]
_JOB_ARRAYS = [part.name for part in fields(Job) if part.name not in ("peers", "counterparts")]


@dataclass
class Scenarios:
    real: RealStep
    fixes: dict[str, Edit]  # by cause
    kernel_ids: np.ndarray  # of every hotspot
    kernel: np.ndarray  # by graph row: an index into those, or -1

    @classmethod
    def of(cls, step: DescribedStep) -> "Scenarios":
        evidence, fixes, kernel_ids = step.evidence, step.advice.fixes, [spot.id for spot in step.details.hotspots]
        timeline, index = evidence.timeline, {kernel_id: at for at, kernel_id in enumerate(kernel_ids)}
        kernel = mapped(timeline.gpu.name, lambda code: index.get(stable_id(timeline.strings[code]), -1))
        return cls(evidence.real, fixes, np.array(kernel_ids), evidence.graph.pick(kernel, -1))

    def what_if(self, causes: Sequence[str] = (), kernels: Mapping[str, float] | None = None) -> WhatIf:
        edit = UNCHANGED
        for cause in causes:
            if cause not in self.fixes:
                raise InputError(f"This run has no finding called {cause!r}.")
            edit &= self.fixes[cause]
        for kernel_id, factor in (kernels or {}).items():
            if kernel_id not in self.kernel_ids:
                raise InputError(f"This run has no kernel with the id {kernel_id!r}.")
            if not (math.isfinite(factor) and factor >= 0.01):
                raise InputError(f"A kernel's speedup must be a number of 0.01 or more, not {factor}.")
            chosen = self.kernel == np.flatnonzero(self.kernel_ids == kernel_id)[0]
            edit = replace(edit, duration=edit.duration * np.where(chosen, 1 / factor, 1))
        return slices.predict(self.real, edit)

    def to_bytes(self) -> bytes:
        arrays = _graph_arrays("graph", self.real.graph)
        for cause, edit in self.fixes.items():
            arrays |= {f"fix.{cause}.{name}": getattr(edit, name) for name in FACTORS}
            for place, own in edit.by_rank.items():
                arrays |= {f"fix.{cause}.{place}.{name}": getattr(own, name) for name in FACTORS}
        arrays |= {"pace": self.real.time_scale, "kernel_ids": self.kernel_ids, "kernel": self.kernel}
        file = io.BytesIO()
        np.savez_compressed(file, format=REPLAY_FORMAT, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Scenarios":
        with np.load(io.BytesIO(content)) as arrays:
            if arrays["format"] != REPLAY_FORMAT:
                raise InputError("This replay was stored by a newer Kernelscope. Analyse the run again.")
            graph = _read_graph("graph", arrays)
            causes = {key.split(".")[1] for key in arrays if key.startswith("fix.")}
            fixes = {cause: _read_edit(f"fix.{cause}", arrays, len(graph.with_peers)) for cause in causes}
            return cls(RealStep(graph, TimeScale(*arrays["pace"]), []), fixes, arrays["kernel_ids"], arrays["kernel"])


def replay_name(kind: str = "") -> str:
    """Return the name of the file that holds the replay of the report's step, or of one kind of step."""
    return f"replay-{kind}.npz" if kind else "replay.npz"


def what_if(replay: bytes, causes: Sequence[str] = (), kernels: Mapping[str, float] | None = None) -> WhatIf:
    """Replay the content of a saved replay.npz with these fixes. `kernels` gives speedups by hotspot id."""
    return Scenarios.from_bytes(replay).what_if(causes, kernels)


def _graph_arrays(prefix: str, graph: Graph) -> dict[str, Any]:
    arrays = {f"{prefix}.{name}": getattr(graph, name) for name in _GRAPH_ARRAYS}
    if job := graph.job:
        arrays |= {f"job.{name}": getattr(job, name) for name in _JOB_ARRAYS}
        for place, (peer, rows) in enumerate(zip(job.peers, job.counterparts, strict=True), 1):
            arrays |= _graph_arrays(f"peer.{place}", peer) | {f"peer.{place}.counterparts": rows}
    return arrays


def _read_graph(prefix: str, arrays: Mapping[str, Any]) -> Graph:
    graph = Graph(**{name: arrays[key][()] for name in _GRAPH_ARRAYS if (key := f"{prefix}.{name}") in arrays})
    if prefix == "graph" and "job.ranks" in arrays:
        peers = [f"peer.{place}" for place in range(1, len(arrays["job.ranks"]))]
        graph.job = Job(
            peers=[_read_graph(peer, arrays) for peer in peers],
            counterparts=[arrays[f"{peer}.counterparts"] for peer in peers],
            **{name: arrays[f"job.{name}"] for name in _JOB_ARRAYS},
        )
    return graph


def _read_edit(prefix: str, arrays: Mapping[str, Any], ranks: int = 0) -> Edit:
    places = [place for place in range(ranks) if f"{prefix}.{place}.duration" in arrays]
    by_rank = {place: _read_edit(f"{prefix}.{place}", arrays) for place in places}
    return Edit.of({name: arrays[f"{prefix}.{name}"] for name in FACTORS}, by_rank)
