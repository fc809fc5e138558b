from django import forms

from kernelscope_analysis import InputError, what_if
from kernelscope_analysis.report import WhatIf
from kernelscope_web.runs import storage
from kernelscope_web.runs.models import Run
from kernelscope_web.ui.forms import ListField

MAX_KERNEL_ROWS = 20  # each lists every kernel of the run
_OUT_OF_RANGE = "A kernel can be 0.01 to 1,000 times as fast."


class WhatIfForm(forms.Form):
    """`cause` repeats, and `kernel` and `times` repeat in pairs. A pair with a blank in it is left out."""

    cause = ListField(forms.CharField(), required=False)
    kernel = ListField(forms.CharField(required=False), required=False)
    times = ListField(
        forms.FloatField(
            required=False,
            min_value=0.01,
            max_value=1000,
            error_messages={"min_value": _OUT_OF_RANGE, "max_value": _OUT_OF_RANGE},
        ),
        required=False,
    )

    def clean(self) -> None:
        if not self.errors and len(self.cleaned_data["kernel"]) != len(self.cleaned_data["times"]):
            raise forms.ValidationError("Each kernel needs its number of times faster.")
        chosen = list(filter(None, self.cleaned_data.get("kernel", [])))
        if len(set(chosen)) < len(chosen):
            raise forms.ValidationError("Choose each kernel once.")

    @property
    def causes(self) -> list[str]:
        return self["cause"].value() or []

    @property
    def kernel_rows(self) -> list[tuple[str, str]]:
        """Return the pairs as they were entered, or one that is still to fill in."""
        pairs = zip(self["kernel"].value() or [], self["times"].value() or [], strict=False)
        return [(kernel, times) for kernel, times in pairs if kernel][:MAX_KERNEL_ROWS] or [("", "2")]

    def predict(self, run: Run) -> WhatIf | None:
        """Return the prediction, or None if nothing is changed or the form has errors."""
        if not self.is_valid():
            return None
        causes = self.cleaned_data["cause"]
        pairs = zip(self.cleaned_data["kernel"], self.cleaned_data["times"], strict=True)
        kernels = {kernel: times for kernel, times in pairs if kernel and times}
        if not causes and not kernels:
            return None
        try:
            if (replay := storage.read_replay(run)) is None:
                raise InputError("This run has no timeline to replay.")
            return what_if(replay, causes, kernels)
        except InputError as error:
            self.add_error(None, str(error))
            return None
