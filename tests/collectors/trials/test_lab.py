import time

import pytest

from kernelscope.evaluation.process import Cancelled
from kernelscope.trials.lab import DoesNotApply, Lab
from tests.collectors.trials.models import write

# No process gets past its import until another has reached it too.
MEETING = """
import glob, uuid
open(f"here-{uuid.uuid4()}", "w").close()
while len(glob.glob("here-*")) < 2:
    time.sleep(0.05)
"""


def test_prepared_processes_warm_up_side_by_side_and_keep_their_refusals(tmp_path):
    with Lab(write(tmp_path, "return x * 2", top=MEETING), device="cpu", timeout=90) as lab:
        lab.prepare((), ("channels_last",))
        with pytest.raises(DoesNotApply, match="no 2-D or 3-D convolution"):
            lab.start(("channels_last",))
        assert lab.running(()).ask("time", float, steps=1, rehearsals=0) > 0


def test_one_that_the_budget_cut_short_is_started_again(tmp_path):
    with Lab(write(tmp_path, "return x * 2"), device="cpu") as lab:
        lab.stop.deadline = time.monotonic()
        lab.prepare(())
        assert isinstance(lab._warming[()].exception(), Cancelled)
        lab.stop.deadline = float("inf")
        assert lab.running(()).is_fit
