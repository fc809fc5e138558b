"""Write a comparison's sentences. The headline and the summaries hold no text from a profile."""

import re
from collections.abc import Sequence

from kernelscope_analysis.comparison.digest import Digest
from kernelscope_analysis.comparison.result import Comparison, MemoryChange, Status
from kernelscope_analysis.formatting import duration, percent, plural, size, speedup, times

NOTICEABLY_SLOW_HOST = 1.3
WHERE_TO_LOOK = {  # where no finding explains a regression
    "kernels": "Look for a change to the operators above: their shapes, types, layout or library version.",
    "dispatch": "Look for added operators, or for code that is no longer compiled or captured in a graph.",
    "python": "Look for added work on the CPU between launches. A profile with stacks names the lines.",
    "input": "Look for slower reading or preparing of batches, or for fewer loader workers.",
    "ranks": "Look at what the late ranks do that the others do not. The run's report names them.",
    "waits": "Look for an added sync, or for work that no longer overlaps on a second stream.",
    "drift": "All kernels slowed alike. Look at the GPU's clock, power limit and driver, or for larger inputs.",
    "measured": "The trace does not show the cause. Look for host code between launches, or for a slower machine.",
}
_CAST = re.compile(r"\b(bfloat16|float16)_copy_kernel|direct_copy_kernel.*lambda\((?:c10::)?(\w+)\).*LoadWithCast")
_TYPES = {"bfloat16": "bf16", "float16": "fp16", "half": "fp16", "float": "fp32", "double": "fp64"}
_SPELLINGS = {"gelu": "GELU", "relu": "ReLU", "silu": "SiLU"}


def describe_work(name: str, short_name: str, operator: str = "", types: Sequence[str] = ()) -> str:
    """Return what a kernel does in the model's terms, such as "Cast to FP32" or "FP32 GELU backward"."""
    if operator == "aten::copy_" and len(set(types[:2])) == 2 and not name.startswith("Memcpy"):
        return f"Cast to {types[0].upper()}"
    if cast := _CAST.search(name):
        return f"Cast to {_TYPES.get(spelling := (cast[1] or cast[2]).lower(), spelling).upper()}"
    if not operator.startswith("aten::") or name.startswith(("Memcpy", "Memset")):
        return short_name
    action = " ".join(_SPELLINGS.get(word, word) for word in operator.removeprefix("aten::").split("_") if word)
    return f"{types[0].upper()} {action}" if types else action


def count(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def signed_duration(ms: float) -> str:
    return f"{'+' if ms > 0 else '−' if ms < 0 else ''}{duration(abs(ms))}"


def signed_percent(share: float) -> str:
    return f"{'+' if share > 0 else '−'}{percent(abs(share))}" if abs(share) >= 0.0005 else "0%"


def how_much(change: float) -> str:
    """Describe a change as "4.7% slower" or "5.6× faster"."""
    if change >= 1 or -1 < change <= -0.5:
        return f"{speedup(1 + change)} slower" if change > 0 else f"{speedup(1 / (1 + change))} faster"
    return f"{percent(abs(change))} {'slower' if change > 0 else 'faster'}"


def kernel_summary(status: Status, calls: tuple[float, float], ns: tuple[int, int], is_renamed: bool) -> str:
    if status in ("new", "gone"):
        return f"new, launched {times(calls[1])}" if status == "new" else f"gone, was launched {times(calls[0])}"
    if status in ("more launches", "fewer launches"):
        return f"launched {times(calls[1])}, {'up' if calls[1] > calls[0] else 'down'} from {count(calls[0])}"
    if status == "renamed":
        return "renamed, and as fast"
    return ("renamed, and " if is_renamed else "") + how_much(ns[1] / calls[1] / (ns[0] / calls[0]) - 1)


def measured_summary(before_ms: float, run_ms: float) -> str:
    return f"Measured without the profiler: {duration(before_ms)} → {duration(run_ms)} per step"


def headline(comparison: Comparison, has_steps: bool, step: str = "step") -> str:
    subject, change = f"The {step} is" if has_steps else "The kernels are", comparison.change or 0
    baseline = comparison.baseline_ms or 0
    if comparison.verdict != "unchanged":
        return f"{subject} {how_much(change)}: {signed_duration(change * baseline)} on {duration(baseline)}."
    if abs(change) >= 0.0005:
        return f"{subject} {how_much(change)}, which is under the threshold of {percent(comparison.threshold or 0)}."
    if comparison.kernels or comparison.host:
        return f"{subject} as fast as before. What changed costs nothing that shows."
    return f"{subject} as fast as before, within noise."


def incomparable_headline(before_ms: float, run_ms: float, has_steps: bool) -> str:
    subject = "The step takes" if has_steps else "The kernels take"
    return f"{subject} {duration(run_ms)}, against {duration(before_ms)} in a baseline that is not like for like."


def causes(comparison: Comparison, most: int = 4) -> str:
    """List the largest changes, as in "New: Cast to FP32, FP32 GELU." The names come from the profile."""
    if comparison.memory and comparison.memory.is_decisive:
        return " ".join(memory_holders(comparison.memory))
    by_status: dict[str, dict[str, None]] = {}
    for kernel in comparison.culprits[:most]:
        by_status.setdefault(kernel.status, {})[kernel.description] = None
    sentences = [f"{status.capitalize()}: {', '.join(names)}." for status, names in by_status.items()]
    others = [f"{change.summary}." for change in comparison.host if change.key != "operators"]
    change = comparison.change or 0
    by_kernels = sum(bar.ms for bar in comparison.waterfall if bar.key.startswith("kernel"))
    is_kernels = sentences and by_kernels * change > change**2 * (comparison.baseline_ms or 0) / 2
    return " ".join(sentences if is_kernels else others + sentences)


def memory_summary(change: MemoryChange) -> str:
    return f"{size(change.before_bytes)} → {size(change.bytes)}"


def memory_holders(change: MemoryChange) -> list[str]:
    """Say who holds more or less of the peak. The places' names come from the profile."""
    sign = "+" if change.bytes > change.before_bytes else "−"
    lists = (
        [f"{each.label} {sign}{size(abs(each.delta_bytes))}" for each in holders]
        for holders in (change.categories, change.places)
    )
    return [f"{lead}{', '.join(words)}." for lead, words in zip(("", "Most of all in "), lists, strict=True) if words]


def not_listed(changes: int) -> list[str]:
    return [f"Not listed: {plural(changes, 'smaller change')} of kernels."] if changes > 0 else []


def remarks(baselines: Sequence[Digest], run: Digest, host_slowness: float, unlisted: int) -> list[str]:
    found = not_listed(unlisted)
    if run.is_measured != any(each.is_measured for each in baselines):
        side = "this run" if run.is_measured else "the baseline"
        found.append(f"Only {side} has a measured step time, so the verdict rests on the traces alone.")
    if {kernel.name for kernel in run.kernels}.isdisjoint(kernel.name for each in baselines for kernel in each.kernels):
        found.append("The runs have no kernel in common. Check that they are of the same program.")
    if host_slowness >= NOTICEABLY_SLOW_HOST and run.host.launches.mean:
        found.append(f"The host dispatched the same work {speedup(host_slowness)} slower, which is taken for noise.")
    return found
