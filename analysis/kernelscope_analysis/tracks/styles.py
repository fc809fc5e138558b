"""List the kinds of event, by the key that the layout knows each by."""

from kernelscope_analysis.assembly import slices
from kernelscope_analysis.kinds import KINDS
from kernelscope_analysis.profile import RangeKind
from kernelscope_analysis.tracks.model import Style

_CAUSES = slices.breakdown({}, 1, dict.fromkeys((*slices.HOST_CAUSES, "idle_gaps", "idle_other"), 1), 1)

STYLES: dict[str, Style] = {
    **{key: Style(key, label, "kernel") for key, label in KINDS.items()},  # first, so a kernel's kind is its code
    "unknown": Style("unexplained", KINDS["unknown"]),
    "memcpy": Style("copy", "Copy", "gpu_memcpy"),
    "memset": Style("copy", "Copy", "gpu_memset"),
    "call": Style("call", "Runtime call", "cuda_runtime"),
    RangeKind.OPERATOR.name: Style("operator", "Operator", "cpu_op"),
    RangeKind.ANNOTATION.name: Style("annotation", "Annotation", "user_annotation"),
    RangeKind.FRAME.name: Style("frame", "Python call", "python_function"),
    RangeKind.MODULE.name: Style("annotation", "Module", "python_function"),
    RangeKind.STEP.name: Style("annotation", "Step marker", "user_annotation"),
    RangeKind.OVERHEAD.name: Style("frame", "Profiler overhead", "overhead"),
    RangeKind.INTERNAL.name: Style("frame", "Framework internals", "internal"),
    "steady": Style("step", "Steady step"),
    "unsteady": Style("frame", "Step left out of the figures"),
    "idle": Style("unexplained", "Idle, not analysed"),
    **{part.key: Style(part.key, part.label) for part in _CAUSES},
    **{f"cpu_{part.key}": Style(part.key, part.label) for part in slices.on_cpu(_CAUSES)},
    "waiting": Style("idle_sync", "Waiting for another rank", "kernel"),
}
CODES = {key: code for code, key in enumerate(STYLES)}
