"""A serving run's figures on the terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from kernelscope.cli.console import plain
from kernelscope_analysis.formatting import duration, figure, percent, speedup
from kernelscope_analysis.report.serving import Percentiles, Serving, StepKind


def serving_summary(serving: Serving, kinds: list[StepKind]) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    rates = {"output": serving.output_tokens_per_s, "prompt": serving.prompt_tokens_per_s}
    stalls = serving.stalls
    rows = {
        "Output token": serving.tpot and _spread(serving.tpot),
        "First token": serving.ttft and f"{_spread(serving.ttft)} Queueing and a prompt's earlier chunks come on top.",
        "Throughput": ", ".join(f"{figure(rate)} {name} tokens/s" for name, rate in rates.items() if rate),
        "Decode's limit": serving.decode_limit and serving.decode_limit.summary,
        "Padding": serving.padding and serving.padding.summary,
        "Prefill stalls": stalls and stalls.summary + f" {stalls.advice}\n{stalls.code}" * bool(stalls.fix),
        "Steps": serving.note,
    }
    for label, text in rows.items():
        if text:
            grid.add_row(label, plain(text))
    return Group(_kinds(kinds), grid)


def _spread(times: Percentiles) -> str:
    median, tail = duration(times.median_ms), duration(times.p99_ms)
    return f"{median}." if median == tail else f"{median} at the median, and {tail} at the 99th percentile."


def _kinds(kinds: list[StepKind]) -> RenderableType:
    caption = "Medians. --kind shows a kind's own findings and hotspots.\n"
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, caption=caption, caption_justify="left")
    table.add_column("Kind of step")
    for title in ("Steps", "Requests", "Tokens", "Real step", "Share"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("Best fix: gain for the step, and for the run")
    for kind in kinds:
        best = next(iter(kind.details.findings), None)
        table.add_row(
            kind.kind.capitalize(),
            *(f"{count:,}" if count else "–" for count in (kind.count, kind.requests, kind.tokens)),
            duration(kind.real_ms),
            percent(kind.share),
            plain(f"{best.fix}: {speedup(best.speedup)}, {speedup(best.run_speedup or 1)}" if best else "–"),
        )
    return table
