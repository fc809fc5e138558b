"""Describe Google's TPUs. XLA compiles a whole program for one, so no rule about launches or fusion holds."""

from kernelscope_analysis.platforms.description import Platform

_RECORD = "Record with `jax.profiler.trace`, and upload its `.xplane.pb` file."

TPU = Platform(
    vendor="google",
    name="TPU",
    pattern=r"\btpu\b",
    words={"GPU": "TPU"},
    causes=frozenset(),
    timeline=_RECORD,
    launches="",
)
