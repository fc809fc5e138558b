from typing import Any

from django import forms
from django.db import transaction

from kernelscope_analysis import InputError, sweep
from kernelscope_web.runs import storage
from kernelscope_web.runs.models import Run
from kernelscope_web.sweeps import proposals
from kernelscope_web.sweeps.models import Sweep, SweepPoint
from kernelscope_web.ui.forms import EditForm, positive_number

NEWEST_RUNS_OFFERED = 200


class SweepForm(EditForm, forms.ModelForm):
    """The form has a field for each run of the project. The runs that are given a value make the sweep."""

    class Meta:
        model = Sweep
        fields = ["name", "parameter"]
        help_texts = {"parameter": "The number that differs between the runs."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        points = self.instance.points.select_related("run") if self.instance.pk else []
        values = {point.run: point.value for point in points if point.run}
        newest = Run.objects.analyzed().filter(project=self.instance.project)[:NEWEST_RUNS_OFFERED]
        self._runs = {f"run-{run.pk}": run for run in [*values, *newest]}
        for key, run in self._runs.items():
            self.fields[key] = positive_number(run.name)
            value = values.get(run)
            self.initial[key] = int(value) if value and value.is_integer() else value

    def run_fields(self) -> list[tuple[Run, forms.BoundField]]:
        return [(run, self[key]) for key, run in self._runs.items()]

    def suggestions(self) -> list[proposals.Suggestion]:
        return proposals.suggest(list(self._runs.values()))

    def propose(self, run_ids: list[str]) -> dict[str, Any]:
        """Return the values for the runs that the user has ticked, and where they come from."""
        runs = [run for run in self._runs.values() if str(run.pk) in run_ids and run.results_folder]
        if not (proposal := proposals.propose(runs)):
            return {"values": {}, "message": "No one number differs in these runs’ names or shapes. Enter the values."}
        values = {str(run.pk): value for run, value in zip(runs, proposal.values, strict=True)}
        return {"values": values, "message": f"The values come from the runs’ {proposal.source}. Check them."}

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        if len(self._values()) < 2:
            raise forms.ValidationError("Give at least two runs a value.")
        try:
            sweep([(value, storage.read_report(run)) for run, value in self._values().items() if run.results_folder])
        except InputError as error:
            raise forms.ValidationError(str(error)) from error

    @transaction.atomic
    def save_with_points(self) -> Sweep:
        saved = self.save()
        saved.points.all().delete()
        SweepPoint.objects.bulk_create(SweepPoint(sweep=saved, run=run, value=x) for run, x in self._values().items())
        return saved

    def _values(self) -> dict[Run, float]:
        return {run: self.cleaned_data[key] for key, run in self._runs.items() if self.cleaned_data[key] is not None}
