"""This charts how a serving run's steps grow with their tokens."""

from kernelscope_analysis.formatting import plural
from kernelscope_analysis.report.serving import Serving
from kernelscope_web.ui import charts
from kernelscope_web.ui.templatetags.figures import ms

_STYLES = {"decode": ("compute", "circle"), "mixed": ("attention", "diamond"), "prefill": ("sync", "square")}


def time_by_tokens(serving: Serving) -> charts.PlotlyFigure | None:
    counted = [(step.tokens, step) for step in serving.steps if step.tokens]
    if len(counted) < 2:
        return None
    traces = [
        {
            "name": kind.capitalize(),
            "mode": "markers",
            "x": [tokens for tokens, _ in own],
            "y": [step.real_ms for _, step in own],
            "marker": {"color": charts.work_colour(colour), "symbol": symbol, "size": 8, "opacity": 0.75},
            "hovertext": [
                charts.hover(
                    ms(step.real_ms),
                    plural(tokens, "token"),
                    *[plural(step.requests or 0, "request")] * bool(step.requests),
                )
                for tokens, step in own
            ],
            "hoverinfo": "text",
        }
        for kind, (colour, symbol) in _STYLES.items()
        if (own := [(tokens, step) for tokens, step in counted if step.kind == kind])
    ]
    sizes = [tokens for tokens, _ in counted]
    x = charts.log_axis("Tokens in the step", min(sizes) / 1.5, max(sizes) * 1.5)
    return charts.figure(traces, x, charts.axis("Real step (ms)", rangemode="tozero"), showlegend=True)
