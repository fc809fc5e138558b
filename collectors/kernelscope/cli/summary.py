"""A run's result as Markdown for a pull request. It reads plain JSON, since the server may be newer than this code."""

from typing import Any

from kernelscope_analysis.formatting import duration, speedup
from kernelscope_analysis.markdown import code_span

FIXES_SHOWN, WARNINGS_SHOWN = 3, 5
Json = dict[str, Any]


def summary(run: Json, verdict: Json, report: Json) -> str:
    """Returns the Markdown. Names stand in code spans, where they cannot be markup, a link or a mention."""
    blocks = [
        f"### Kernelscope: {code_span(run['benchmark'] or run['name'])}",
        " · ".join(_facts(run, report)),
        verdict["markdown"].strip(),
        _fixes(report),
        "\n".join(f"- Warning: {code_span(warning, 400)}" for warning in report["warnings"][:WARNINGS_SHOWN]),
        f"[The whole report](<{run['url']}>)",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _facts(run: Json, report: Json) -> list[str]:
    facts = [code_span(text) for text in (report["device"], run["branch"], run["commit"][:12]) if text]
    if not (step := report["step"]):
        return facts
    how = "measured" if step["real_is_measured"] else "estimated"
    bound = "GPU" if step["bound"] == "gpu" else "host"
    return [f"Step: **{duration(step['real_ms'])}** ({how}, {bound}-bound)", *facts]


def _fixes(report: Json) -> str:
    if report.get("memory") and not report["hotspots"]:  # a snapshot alone, whose headline quotes nothing from it
        return str(report["headline"])
    if not report["findings"]:
        return "No fix on offer gains enough to suggest."
    header = f"| What to fix | How | Speedup of {'the step' if report['step'] else 'all kernel time'} |"
    return "\n".join([header, "| --- | --- | --: |", *map(_row, report["findings"][:FIXES_SHOWN])])


def _row(finding: Json) -> str:
    low, high = map(speedup, finding["speedup_range"])
    return f"| {finding['title']} | {finding['fix']} | {speedup(finding['speedup'])} ({low} to {high}) |"
