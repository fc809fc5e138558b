"""Record a Triton kernel and a library's GEMM with Proton, each with its FLOPs and bytes.

Usage: proton_kernels.py NAME tree|trace|table. The last saves PyTorch's `key_averages` table instead.
"""

import sys
from pathlib import Path

import torch
import triton
import triton.language as tl
import triton.profiler as proton

COUNT, SIDE, CALLS = 1 << 26, 4096, 10


def describe(grid, kernel, arguments):
    return {"name": "add", "flops32": arguments["count"], "bytes": 12 * arguments["count"]}


@triton.jit(launch_metadata=describe)
def add(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


x, y, out = (torch.randn(COUNT, device="cuda") for _ in range(3))
a = torch.randn(SIDE, SIDE, device="cuda", dtype=torch.float16)


def run():
    for _ in range(CALLS):
        with proton.scope("step"):
            add[(COUNT // 1024,)](x, y, out, COUNT, BLOCK=1024)
            with proton.scope("matmul", {"flops16": 2 * SIDE**3, "bytes": 6 * SIDE**2}):
                a @ a
            torch.relu(a)
    torch.cuda.synchronize()


run()
if sys.argv[2] == "table":
    with torch.profiler.profile() as profiler:
        run()
    Path(f"{sys.argv[1]}.txt").write_text(profiler.key_averages().table(sort_by="cuda_time_total"))
else:
    proton.start(sys.argv[1], hook="triton", data=sys.argv[2])
    run()
    proton.finalize()
