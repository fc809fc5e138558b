"""Apply what a file itself states of its kernels' operators, where a PyTorch trace needs attribution and shapes."""

import re
from dataclasses import replace

import numpy as np

from kernelscope_analysis.dtypes import FP32, DType
from kernelscope_analysis.metrics.attribution import MODULE_LEVELS, Sites
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.operators.cost import Cost
from kernelscope_analysis.profile import ABSENT, Ints, Profile, Strings, mapped

_BACKWARD = re.compile(r"transpose\(jvp\(|(^|/)(gradient_tape|gradients)/")  # in JAX's scopes, and TensorFlow's
_TRANSFORMATIONS = re.compile(r"\w+\(|\)")  # around a scope, as in transpose(jvp(encoder))


def stated(profile: Profile, column: str, operator: Ints) -> Ints:
    """Return a column of the operators in these rows, or ABSENT."""
    return np.append(getattr(profile.operators, column), ABSENT)[operator]


def with_stated_sites(sites: Sites, profile: Profile, operator: Ints) -> Sites:
    if not len(profile.operators):
        return sites
    strings = profile.strings
    name, inputs, scope, source = (stated(profile, each, operator) for each in ("name", "inputs", "scope", "source"))
    module = mapped(scope, lambda code: _module_path(strings, strings[code]))
    return replace(
        sites,
        operator=np.where(name != ABSENT, name, sites.operator),
        inputs=np.where((name != ABSENT) | (inputs != ABSENT), inputs, sites.inputs),
        module=np.where(module != ABSENT, module, sites.module),
        source=np.where(source != ABSENT, source, sites.source),
        in_backward=sites.in_backward | where_text(strings, scope, _BACKWARD.search),
    )


def stated_costs(profile: Profile) -> list[Cost | None]:
    """Return the cost of one call of each operator."""
    table, strings = profile.operators, profile.strings
    return [
        Cost(strings[kind], max(flops, 0), max(moved, 0), 0, FP32 if code == ABSENT else DType(strings[code], 0))
        if max(flops, moved) != ABSENT
        else None
        for kind, flops, moved, code in np.c_[table.kind, table.flops, table.bytes, table.precision].tolist()
    ]


def _module_path(strings: Strings, scope: str) -> int:
    """Return a scope's innermost parts, which are the same for forward and backward work."""
    parts = [part for part in _TRANSFORMATIONS.sub("", scope).split("/") if part not in ("", "main")]
    return strings.code(" › ".join(parts[-MODULE_LEVELS:])) if parts else ABSENT
