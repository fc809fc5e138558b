"""Analyse GPU profiles, and return a Report.

>>> analysis = analyze("trace.json.gz", Options(step_ms=2.58))
>>> analysis.report.headline, analysis.hotspots(), analysis.findings()
>>> compare(["monday.json.gz", "tuesday.json.gz"], analysis).verdict
"""

from kernelscope_analysis.comparison import Comparison
from kernelscope_analysis.errors import InputError
from kernelscope_analysis.options import Options
from kernelscope_analysis.pipeline import analyze, compare
from kernelscope_analysis.report import ANALYSIS_VERSION, Finding, Hotspot, Report
from kernelscope_analysis.result import Analysis
from kernelscope_analysis.scenarios import what_if
from kernelscope_analysis.storage import read_table
from kernelscope_analysis.sweeps import SweepResult, sweep

__all__ = [
    "ANALYSIS_VERSION",
    "Analysis",
    "Comparison",
    "Finding",
    "Hotspot",
    "InputError",
    "Options",
    "Report",
    "SweepResult",
    "analyze",
    "compare",
    "read_table",
    "sweep",
    "what_if",
]
