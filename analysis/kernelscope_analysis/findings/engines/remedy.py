"""Look up the setting with which the engine that ran remedies a cause."""

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.serving.remedies import Remedy


def remedy_for(evidence: Evidence, topic: str) -> Remedy | None:
    """Return the engine's setting, if it has one that works on this platform."""
    remedy = evidence.serving.engine.remedies.get(topic) if evidence.serving else None
    return remedy if remedy and remedy.vendor in (None, evidence.hardware.platform.vendor) else None
