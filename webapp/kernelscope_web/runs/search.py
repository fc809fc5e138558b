"""The pages and the API find runs by words and labels with this filter."""

import re
from functools import cached_property

from django import forms
from django.db.models import Q

from kernelscope_web.jobs.models import Job
from kernelscope_web.runs.models import Runs, Tag

MAX_WORDS = 8
STATES = {
    "done": Q(job__state=Job.State.DONE) | (Q(job__state=Job.State.FAILED) & ~Q(results_folder="")),
    "pending": Q(job__state__in=[Job.State.QUEUED, Job.State.RUNNING]),
    "failed": Q(job__state=Job.State.FAILED, results_folder=""),  # as `Run.has_failed`
}


class RunFilter(forms.Form):
    """Each word of `q` must be in the name, a label or the GPU's name. The other fields must match exactly."""

    q = forms.CharField(required=False, max_length=200)
    benchmark = forms.CharField(required=False)
    branch = forms.CharField(required=False)
    commit = forms.CharField(required=False)  # or its start
    gpu = forms.CharField(required=False)
    tag = forms.CharField(required=False)
    state = forms.ChoiceField(required=False, choices=[(state, state.capitalize()) for state in STATES])

    @cached_property
    def chosen(self) -> dict[str, str]:
        self.is_valid()
        return {name: value for name, value in self.cleaned_data.items() if value}

    def apply(self, runs: Runs) -> Runs:
        if not self.is_valid():
            return runs.none()
        lookups = {"benchmark": "benchmark", "branch": "branch", "commit": "commit__istartswith", "gpu": "device"}
        runs = runs.filter(**{lookups[name]: value for name, value in self.chosen.items() if name in lookups})
        if tag := self.chosen.get("tag"):
            runs = runs.filter(tags__name=tag)
        if state := self.chosen.get("state"):
            runs = runs.filter(STATES[state])
        return runs.filter(*map(_mentions, self.chosen.get("q", "").split()[:MAX_WORDS]))


def _mentions(word: str) -> Q:
    places = [_holds(column, word) for column in ("name", "benchmark", "branch", "device")]
    tagged = Tag.objects.filter(_holds("name", word)).values("run")
    return Q(*places, pk__in=tagged, commit__istartswith=word, _connector=Q.OR)


def _holds(column: str, word: str) -> Q:
    """SQLite's LIKE ignores case only in ASCII. Its regexes are slow, so only rows with a telling letter meet one."""
    letter = next((each for each in word if not each.isascii()), None)
    if letter is None:
        return Q((f"{column}__icontains", word))
    spellings = [(f"{column}__contains", each) for each in sorted({letter, letter.lower(), letter.upper()})]
    return Q(*spellings, _connector=Q.OR) & Q((f"{column}__iregex", re.escape(word)))
