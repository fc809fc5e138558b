"""Render a comparison as Markdown for a pull request."""

from kernelscope_analysis.comparison.result import Comparison
from kernelscope_analysis.comparison.wording import memory_holders, memory_summary, signed_duration
from kernelscope_analysis.markdown import code_span, prose

MAX_ROWS = 10
UNKNOWN = "not recorded"


def to_markdown(comparison: Comparison) -> str:
    """Render the comparison. All text that came from a profile is put in code spans."""
    blocks = [f"**{comparison.verdict.capitalize()}.** {comparison.headline}"]
    blocks.append("\n".join(f"- {code_span(reason, 400)}" for reason in comparison.reasons))
    if kernels := comparison.kernels:
        rows = [
            (_cell(each.description), _cell(each.short_name), each.summary, signed_duration(each.delta_ns / 1e6))
            for each in kernels[:MAX_ROWS]
        ]
        table = [("Work", "Kernel", "Change", "GPU time"), ("---", "---", "---", "--:"), *rows]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in table))
        blocks.append(f"And {len(kernels) - MAX_ROWS} more." if len(kernels) > MAX_ROWS else "")
    facts = [change.summary for change in comparison.host] + [
        f"{code_span(change.label)}: {code_span(change.before or UNKNOWN)} → {code_span(change.after or UNKNOWN)}"
        for change in comparison.environment[:MAX_ROWS]
    ]
    if (memory := comparison.memory) and memory.categories:
        holders = " ".join(code_span(each, 400) for each in memory_holders(memory))
        facts.append(f"Peak memory: {memory_summary(memory)}. {holders}")
    blocks.append("\n".join(f"- {fact}" for fact in facts))
    blocks.append(f"**Suggested fix.** {prose(comparison.fix)}" if comparison.fix else "")
    return "\n\n".join(filter(None, [*blocks, *comparison.notes])) + "\n"


def _cell(text: str) -> str:
    return code_span(text.replace("|", "¦"))
