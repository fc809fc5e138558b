"""List the rules that hold in a server, in place of those whose remedy is PyTorch code."""

from kernelscope_analysis.findings.engines import (
    exposed_communication,
    host_sync,
    kv_cache_precision,
    launch_overhead,
    slow_sampler,
    weight_precision,
)
from kernelscope_analysis.findings.proposal import ServerRule

SERVER_FINDINGS: list[ServerRule] = [
    launch_overhead.find,
    host_sync.find,
    slow_sampler.find,
    exposed_communication.find,
]
SERVER_OPTIONS: list[ServerRule] = [weight_precision.find, kv_cache_precision.find]
