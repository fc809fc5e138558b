"""A toy serving engine on the toy machine. Its settings can be changed, so a predicted gain can be measured."""

import sqlite3
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass

from tests.analysis.machine import CALL_US, GAP_US, LATENCY_US, WAKE_US, Machine

LAYERS = 8
RANGES = {
    "vLLM": "execute_context_{prompts}({prompt_tokens})_generation_{decodes}({decodes})",
    "old vLLM": "execute_new_{prompts}_cached_{decodes}",
    "detailed vLLM": "execute_{tokens}_context_{prompts}(sq{prompt_tokens}sk{prompt_tokens}sqsq0sqsk0)"
    "_generation_{decodes}(sq{decodes}sk{keys}sqsq{decodes}sqsk{keys})",
    "TensorRT-LLM": "[Executor] _forward_step 7: {prompts} ctx reqs, {prompt_tokens} ctx tokens, {decodes} gen reqs",
}


@dataclass
class Server:
    engine: str | None = "vLLM"  # a form of range, or None for no ranges
    captured: tuple[int, ...] = (1, 2, 4, 8, 16, 32, 64)
    overlaps: bool = False
    sorts: bool = False
    all_reduce: str = ""
    gemm: str = "nvjet_tst_gemm"
    gemm_us: float = 40
    prompt_token_us: float = 0.25
    context: int = 100
    schedule_us: float = 50
    dispatch_us: float = 30

    def run(self, *steps):
        """Each step is its decodes and its prompts' lengths, or a pause in microseconds."""
        self.machine, self.unread, self.ends = Machine(), None, []
        for step in steps:
            if isinstance(step, tuple):
                self._step(step[0], step[1:])
            else:
                self.machine.work(step)
        return self.machine

    @property
    def period_ms(self):
        return (self.ends[-1] - self.ends[-2]) / 1000

    def _step(self, decodes, prompts):
        machine, requests, tokens = self.machine, decodes + len(prompts), decodes + sum(prompts)
        machine.work(self.schedule_us)
        size = next((size for size in self.captured if size >= tokens and not prompts), None)
        with machine.range(self._name(decodes, prompts)) if self.engine else nullcontext():
            machine.launch("prepare_inputs", 2)
            kernels = self._layer(size or tokens, decodes, sum(prompts)) * LAYERS
            if size:
                self._replay(kernels)
            else:
                for name, us, blocks in kernels:
                    machine.work(self.dispatch_us)
                    machine.launch(name, us, grid=[blocks, 1, 1], block=[128, 1, 1])
        machine.launch("lm_head_gemm", 100)
        if self.sorts:
            machine.launch("DeviceRadixSortOnesweepKernel", 300)
            machine.launch("cunn_SoftMaxForward", 20, grid=[requests, 1, 1], block=[1024, 1, 1])
        machine.launch("reduce_kernel<ArgMaxOps>", 10, grid=[requests, 1, 1], block=[512, 1, 1])
        self.ends.append(machine.free[7])
        if awaited := self.ends[-2:-1] if self.overlaps else self.ends[-1:]:
            called, machine.now = machine.now, max(machine.now, awaited[0]) + WAKE_US
            machine.event("cuda_runtime", "cudaEventSynchronize", called, machine.now)

    def _layer(self, tokens, decodes, prompt_tokens):
        gemm = (self.gemm, self.gemm_us + tokens * self.prompt_token_us, 132)
        return [
            ("vllm::rms_norm_kernel", 4, tokens),
            gemm,
            ("vllm::reshape_and_cache_flash_kernel", 2, tokens),
            ("flash_fwd_kernel", 5 + decodes * self.context / 100 + prompt_tokens / 100, 132),
            gemm,
            *[(self.all_reduce, 30, 8)] * bool(self.all_reduce),
        ]

    def _replay(self, kernels):
        machine = self.machine
        called, correlation = machine.now, len(machine.starts) + 1
        machine.now += CALL_US
        machine.event("cuda_runtime", "cudaGraphLaunch", called, machine.now, correlation=correlation)
        for name, us, blocks in kernels:
            start = max(called + LATENCY_US, machine.free.get(7, 0) + GAP_US * 0.3)
            machine.free[7] = start + us
            shape = {"grid": [blocks, 1, 1], "block": [128, 1, 1]}
            machine.event("kernel", name, start, start + us, 7, correlation=correlation, device=0, stream=7, **shape)
        machine.starts.append(start)

    def _name(self, decodes, prompts):
        if self.engine == "SGLang":
            return f"step[EXTEND bs={len(prompts)} toks={sum(prompts)}]" if prompts else f"step[DECODE bs={decodes}]"
        counts = {"prompts": len(prompts), "prompt_tokens": sum(prompts), "decodes": decodes}
        return RANGES[self.engine].format(**counts, tokens=decodes + sum(prompts), keys=decodes * self.context)


def decodes(requests, count=6):
    return [(requests,)] * count


def nsight_export(folder, *machines, whole_graphs=False):
    """Write each machine's events as those of one process in an Nsight Systems export."""
    tables, names = defaultdict(list), {}
    for device, machine in enumerate(machines):
        process, graphs = (device + 1) << 24, {}
        for event in machine.events:
            row = {"start": round(event["ts"] * 1e3), "end": round((event["ts"] + event["dur"]) * 1e3)}
            name, call = names.setdefault(event["name"], len(names)), event["args"].get("correlation")
            work = row | {"correlationId": call, "deviceId": device, "streamId": 7, "globalPid": process}
            if event["cat"] == "user_annotation":
                tables["NVTX_EVENTS"].append(row | {"globalTid": process | 1, "text": event["name"], "eventType": 59})
            elif event["cat"] == "cuda_runtime":
                row |= {"correlationId": call or 0, "globalTid": process | 1, "nameId": name}
                tables["CUPTI_ACTIVITY_KIND_RUNTIME"].append(row)
                if whole_graphs and event["name"] == "cudaGraphLaunch":
                    graphs[call] = {}
                    tables["CUPTI_ACTIVITY_KIND_GRAPH_TRACE"].append(graphs[call])
            elif call in graphs:
                graphs[call].update(work, graphId=1, start=graphs[call].get("start", row["start"]))
            else:
                work |= {"demangledName": name, "gridX": event["args"].get("grid", [1])[0]}
                tables["CUPTI_ACTIVITY_KIND_KERNEL"].append(work)
    tables["StringIds"] = [{"id": code, "value": name} for name, code in names.items()]
    with sqlite3.connect(folder / "trace.sqlite") as database:
        for table, rows in tables.items():
            database.execute(f"create table {table} ({', '.join(rows[0])})")
            database.executemany(f"insert into {table} values ({', '.join(':' + key for key in rows[0])})", rows)
    database.close()
    return folder / "trace.sqlite"
