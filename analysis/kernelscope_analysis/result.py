"""An Analysis holds the finished report, saves it, and gives DataFrames for notebooks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import structs

from kernelscope_analysis import storage
from kernelscope_analysis.assembly.details import DescribedStep
from kernelscope_analysis.assembly.step_kinds import DescribedGroup
from kernelscope_analysis.comparison import Digest
from kernelscope_analysis.comparison.summary import make_digest, with_like_steps
from kernelscope_analysis.errors import InputError
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.export import hotspot_rows
from kernelscope_analysis.profile import Profile
from kernelscope_analysis.report import Grouping, Report, WhatIf
from kernelscope_analysis.scenarios import Scenarios, replay_name
from kernelscope_analysis.workload.step_groups import ServingRun

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False)
class Analysis:
    report: Report
    profiles: Sequence[Profile]  # one for each process
    _step: DescribedStep | None = None
    _serving: ServingRun | None = None
    _groups: Sequence[DescribedGroup] = ()

    @cached_property
    def scenarios(self) -> Scenarios | None:
        return self._step and Scenarios.of(self._step)

    @property
    def _evidence(self) -> Evidence | None:
        return self._step and self._step.evidence

    @cached_property
    def digest(self) -> Digest:
        """Return all that a comparison needs of this run."""
        digest = make_digest(self.report, self.profiles, self._evidence)
        return with_like_steps(digest, self.report, self._serving, self._groups) if self._serving else digest

    def hotspots(self, by: Grouping | None = None) -> "pd.DataFrame":
        """Return the hotspots by kernel, or grouped by operator, kind or module."""
        import pandas as pd

        return pd.DataFrame(hotspot_rows(self.report.groups.get(by, []) if by else self.report.hotspots))

    def findings(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([structs.asdict(finding) for finding in self.report.findings])

    def table(self, name: str, process: int = 0) -> "pd.DataFrame":
        """Return a table of the profile: gpu, calls, ranges, memory, sums or counters."""
        return storage.table_frame(self.profiles[process], name)

    def what_if(self, causes: Sequence[str] = (), kernels: Mapping[str, float] | None = None) -> WhatIf:
        """Replay the step with these findings fixed, and these kernels, by hotspot id, so many times faster."""
        if not self.scenarios:
            raise InputError("This run has no timeline to replay.")
        return self.scenarios.what_if(causes, kernels)

    def save(self, folder: Path) -> list[Path]:
        """Write report.json, digest.json and tables/*.parquet; with a timeline, also replay.npz and timeline.*."""
        folder.mkdir(parents=True, exist_ok=True)
        # The timeline takes the most memory, so it goes before Arrow has a pool of its own.
        written = self._stored_timeline(folder) + storage.write_tables(self.profiles, folder / "tables")
        contents = {
            "report.json": self.report.to_json(),
            "digest.json": self._stored_digest(),
            replay_name(): self.scenarios and self.scenarios.to_bytes(),
            **{replay_name(each.group.kind): Scenarios.of(each.step).to_bytes() for each in self._groups if each.step},
        }
        for name, content in contents.items():
            if content:
                (folder / name).write_bytes(content)
                written.append(folder / name)
        return written

    def save_perfetto(self, path: Path) -> None:
        """Write every rank's timeline as a gzipped Chrome JSON trace."""
        from kernelscope_analysis.tracks import perfetto, store

        with TemporaryDirectory() as scratch:
            if not self._write_timeline(Path(scratch)):
                raise InputError("This run has no timeline to export.")
            with path.open("wb") as file:
                file.writelines(perfetto.chrome_trace(store.open_folder(Path(scratch))))

    def _write_timeline(self, folder: Path) -> list[Path]:
        from kernelscope_analysis.tracks import marks, store

        if not self._step:
            return []
        edits = self._step.advice.fixes
        findings = (*self.report.findings, *self.report.options, *self.report.minor_findings)
        fixes = {each.cause: marks.MarkedFix(each.title.replace("`", ""), edits[each.cause]) for each in findings}
        return store.write(folder, self._step.evidence, fixes)

    def _stored_timeline(self, folder: Path) -> list[Path]:
        """Write the timeline. A fault here is only logged, so that the report is still saved."""
        try:
            return self._write_timeline(folder)
        except (ArithmeticError, LookupError, ValueError):
            logging.getLogger(__name__).exception("Could not lay out the run's timeline")
            return []

    def _stored_digest(self) -> bytes | None:
        """Encode the digest. A fault here is only logged, so that the report is still saved."""
        try:
            return self.digest.to_json()
        except (ArithmeticError, LookupError, ValueError):
            logging.getLogger(__name__).exception("Could not make the run's digest, so it cannot be compared")
            return None

    def __repr__(self) -> str:
        return f"<Analysis: {self.report.headline}>"
