import threading

import psutil
import pytest

from kernelscope.harness import process_tree as tree
from kernelscope.harness.child_process import Cancelled
from kernelscope.harness.process_tree import process_tree
from kernelscope.trials.pool import DoesNotApply, VariantPool
from tests.collectors.clock import Clock
from tests.collectors.trials.models import write
from tests.web.processes import wait_for

pytestmark = pytest.mark.slow
# No process gets past its import until another has reached it too.
MEETING = """
import glob, uuid
open(f"here-{uuid.uuid4()}", "w").close()
while len(glob.glob("here-*")) < 2:
    time.sleep(0.05)
"""


def test_prepared_processes_warm_up_side_by_side_and_keep_their_refusals(tmp_path):
    with VariantPool(write(tmp_path, "return x * 2", top=MEETING), device="cpu") as pool:
        pool.prepare((), ("channels_last",))
        with pytest.raises(DoesNotApply, match="no 2-D or 3-D convolution"):
            pool.start(("channels_last",))
        assert pool.running(()).ask("time", float, steps=1, warmup_calls=0) > 0


def test_the_budget_cuts_an_attempt_short_but_not_what_warms_up_beside_it(tmp_path):
    with VariantPool(write(tmp_path, "return x * 2"), device="cpu") as pool:
        pool.stop.deadline = 0
        pool.prepare(())
        with pytest.raises(Cancelled):
            pool.start(("pad_linear",))
        assert pool.start(()).is_usable


def test_a_timing_pauses_the_others_and_searches_the_machine_once(tmp_path, monkeypatch):
    searches, search, thread = [], tree._running, threading.current_thread()

    def counted():
        searches.extend([thread] * (threading.current_thread() is thread))
        return search()

    def states(process):
        return {each.status() for each in process_tree(process.process.root)}

    with VariantPool(write(tmp_path, "time.sleep(0.3 * os.path.exists('slow'))\nreturn x * 2"), device="cpu") as pool:
        original = pool.start(())
        original.timeout = pool._spare.timeout = 10**6  # so that no load makes a search for compilers due
        pool._spare.ask("ping", object)  # it has then started all its processes
        (pool._sandbox.folder / "slow").touch()
        monkeypatch.setattr(tree, "_running", counted)
        with pool._timing_lock.exclusive(original):
            original.ask("time", float, steps=1, warmup_calls=0)
            assert len(searches) == 1
            wait_for(lambda: states(pool._spare) == {psutil.STATUS_STOPPED})
            assert psutil.STATUS_STOPPED not in states(original)


def test_a_pause_does_not_count_against_a_warm_ups_timeout(tmp_path, monkeypatch):
    waits = "open('waiting', 'w').close()\nwhile not os.path.exists('go'):\n    time.sleep(0.05)"
    clock = Clock(monkeypatch)
    with VariantPool(write(tmp_path, "return x * 2", top=waits), device="cpu") as pool:
        pool.prepare(())
        wait_for((pool._sandbox.folder / "waiting").exists)
        with pool._timing_lock.exclusive():
            clock.skip_an_hour()
            wait_for(lambda: clock.readings > 4 or not pool.is_warming(()))
            assert pool.is_warming(())
