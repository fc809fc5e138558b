"""How a pool fits its turns and its profile into the steps that a script has."""

import sys

import pytest

from kernelscope.harness.sandbox import why_unavailable
from kernelscope.trials import script_timing, scripts
from kernelscope.trials.script_timing import Position

pytestmark = [pytest.mark.slow, pytest.mark.skipif(why_unavailable() is not None, reason=str(why_unavailable()))]
STEADY = """\
import time, torch
clock = 0
time.perf_counter = lambda: clock
model = torch.nn.Linear(8, 5)
for step in torch.utils.data.DataLoader(range({steps}), num_workers={workers}):
    clock += 0.008
    model(torch.ones(8))
"""


def open_steady(folder, steps, workers=0):
    (folder / "train.py").write_text(STEADY.format(steps=steps, workers=workers))
    return scripts.open_pool(scripts.Script([sys.executable, "train.py"], folder), device="cpu")


@pytest.fixture
def turns(monkeypatch):
    """The steps of each turn's warm-up, and those that are timed."""
    turns, take_turn = [], script_timing.take_turn

    def note_turn(process, after, until):
        turns.append((after - process.ask("position", Position).steps, until - after))
        return take_turn(process, after=after, until=until)

    monkeypatch.setattr(script_timing, "take_turn", note_turn)
    return turns


def test_a_turns_warm_up_takes_the_batch_that_each_paused_worker_has_ready(tmp_path, turns):
    with open_steady(tmp_path, steps=10**5, workers=3) as pool:
        pool.time()

    assert set(turns[1:]) == {(6, 6)}


def test_a_turn_warms_up_for_as_long_as_it_is_timed_even_after_the_script_has_ended(tmp_path, turns):
    with open_steady(tmp_path, steps=110) as pool:
        first = pool.running(())
        pool.time()
        turns.clear()
        times, second = pool.time(), pool.running(())

        assert (first.process.poll(), second.process.poll()) == (0, None)
        assert set(turns[1:]) == {(4, 4)}
        assert (times.step_ms(()), pool.notes) == (pytest.approx(8), [])


def test_a_script_that_is_too_short_for_full_turns_is_told_so_once(tmp_path):
    with open_steady(tmp_path, steps=40) as pool:
        assert [pool.time().step_ms(()) for _ in range(2)] == pytest.approx([8, 8])
        assert pool.notes == [scripts.ROUGH_TIMING]


def test_a_script_that_has_too_few_steps_left_for_a_profile_is_started_again(tmp_path):
    with open_steady(tmp_path, steps=40) as pool:
        script_timing.catch_up(pool.running(()), 36)
        profiled = pool.profile((), "original")

    assert (profiled.failure, profiled.report is None) == ("", False)
