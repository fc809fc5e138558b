"""This part of a form says what to do with the code."""

from django import forms

from kernelscope.tuning.parameters import ParameterError, Tunable
from kernelscope_web.submissions.models import BUDGET_SECONDS, MAX_BUDGET_SECONDS, Action, Kind, SubmissionFile

OFFERED: dict[str, list[Action]] = {
    Kind.MODEL: [Action.PROFILE, Action.OPTIMIZE, Action.SWEEP],
    Kind.SCRIPT: [Action.PROFILE, Action.OPTIMIZE],
    Kind.KERNEL: [Action.PROFILE, Action.TUNE],
    Kind.PROGRAM: [Action.PROFILE],
}
MAX_SWEEP_POINTS, MAX_BATCH_SIZE = 16, 2**20


class BudgetForm(forms.Form):
    budget = forms.IntegerField(
        required=False,
        initial=BUDGET_SECONDS,
        min_value=1,
        max_value=MAX_BUDGET_SECONDS,
        label="Budget in seconds",
        help_text="Nothing new is tried after this. Confirming the best takes a little longer.",
    )
    allow_numerics = forms.BooleanField(
        required=False, label="Allow changes to numerics", help_text="TF32 and BF16, which round more coarsely."
    )

    def clean_budget(self) -> int:
        return self.cleaned_data["budget"] or BUDGET_SECONDS


class ActionForm(BudgetForm):
    action = forms.ChoiceField(choices=[each for each in Action.choices if each[0] != Action.TRY], required=False)
    batch_sizes = forms.CharField(required=False, max_length=200, help_text="By default, powers of two.")

    def clean_batch_sizes(self) -> list[int]:
        words = self.cleaned_data["batch_sizes"].replace(",", " ").split()
        if not all(word.isdecimal() and 1 <= int(word) <= MAX_BATCH_SIZE for word in words):
            raise forms.ValidationError(f"Give whole numbers from 1 to {MAX_BATCH_SIZE:,}, such as 1, 8, 64.")
        sizes = sorted(set(map(int, words)))
        if sizes and not 2 <= len(sizes) <= MAX_SWEEP_POINTS:
            raise forms.ValidationError(f"A sweep takes 2 to {MAX_SWEEP_POINTS} different batch sizes.")
        if sizes and self.cleaned_data.get("action") != Action.SWEEP:
            raise forms.ValidationError("Batch sizes are only for the action `sweep`.")
        return sizes

    def check_action(self, kind: Kind, entry: SubmissionFile) -> None:
        action = self.cleaned_data["action"] or Action.PROFILE
        if action not in OFFERED[kind]:
            raise forms.ValidationError(f"The action for a {kind} is {' or '.join(OFFERED[kind])}, not {action}.")
        if action != Action.TUNE:
            return
        if not entry.is_editable:
            raise forms.ValidationError(f"`{entry}` is too large to be tuned.")
        try:
            Tunable(entry.text)
        except ParameterError as error:
            raise forms.ValidationError(f"`{entry}` cannot be tuned. {error}") from error
