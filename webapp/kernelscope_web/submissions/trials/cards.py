"""A finding's card shows the team's record for its fix, and this run's own trial."""

from functools import cached_property
from typing import Any

from django.http import HttpRequest

from kernelscope.trials.predictions import can_be_followed
from kernelscope.trials.registry import fix_for
from kernelscope_analysis.report import Finding
from kernelscope_web.runs.models import Run
from kernelscope_web.submissions import matching
from kernelscope_web.submissions.models import State, Submission
from kernelscope_web.submissions.trials import offers, record
from kernelscope_web.teams.access import teams_allowing
from kernelscope_web.teams.models import Right


class Cards:
    """This queries the database once for all the cards of a page."""

    def __init__(self, request: HttpRequest, run: Run) -> None:
        self._request, self._run, self._team_id = request, run, run.project.team_id

    def of(self, finding: Finding) -> dict[str, Any]:
        fix = fix_for(finding.cause)
        if not fix or self._run.shared_as:
            return {}
        source, latest = (self._source, self._latest.get(fix.name)) if can_be_followed(finding) else (None, None)
        return {
            "run": self._run,
            "finding": finding,
            "fix": fix,
            "tally": record.closest(self._tallies, fix.name, self._device),
            "may_try": source and self.may_submit and not offers.obstacle(source, fix),
            "submission": latest,
            "trial": next(iter(latest.result.trials), None) if latest and latest.result else None,
            "wait": self._waits.get(latest.pk) if latest and latest.state == State.QUEUED else None,
        }

    @property
    def may_submit(self) -> bool:
        """Return whether the user may submit code, and the run has a model to try fixes on."""
        if self._run.shared_as or not self._source:
            return False
        return self._team_id in teams_allowing(self._request, Right.SUBMIT)

    @property
    def _device(self) -> str:
        """Return the run's device, as a worker would name it."""
        if self._source:
            return self._source.device
        return "CPU" if self._run.device.startswith("CPU") else self._run.device

    @cached_property
    def _source(self) -> Submission | None:
        return offers.source_of(self._run)

    @cached_property
    def _tallies(self) -> list[record.FixSummary]:
        return record.tallies(record.newest(self._team_id))

    @cached_property
    def _latest(self) -> dict[str, Submission]:
        tried = self._run.follow_ups.exclude(fix="").select_related("run").order_by("pk")
        return {submission.fix: submission for submission in tried}

    @cached_property
    def _waits(self) -> dict[int, matching.Wait]:
        return matching.waits(self._team_id)
