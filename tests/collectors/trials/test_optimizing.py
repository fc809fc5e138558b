import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from kernelscope.cli import kernelscope
from kernelscope.cli.trials_terminal import print_result
from kernelscope.trials import optimize, pool
from kernelscope.trials.optimization import FixSearch
from kernelscope.trials.ranking import next_fix
from kernelscope.trials.registry import FIXES
from kernelscope.trials.result import FixAttempt, Optimization
from kernelscope.trials.timing import Rounds, StepTimes
from tests.collectors.trials.models import give_times, write

pytestmark = pytest.mark.slow
TELL = """
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"  # else Inductor compiles a trial program for each instruction set

@torch.compiler.disable
def tell(model, is_compiled):
    print("compiled:", is_compiled, "channels-last:", not model.unused.weight.is_contiguous())
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Its variants run and are checked, but their times are given, so that no verdict depends on the machine."""
    give_times(monkeypatch, channels_last=0.6, torch_compile=0.5, pad_linear=1.5)
    monkeypatch.setattr(pool, "MIN_CORES", 1)  # so that torch.compile is prepared in the background
    init = "self.unused, self.odd = nn.Conv2d(3, 4, 3), nn.Linear(3, 3)"
    return write(tmp_path, "y = x @ x.mT\ntell(self, torch.compiler.is_compiling())\nreturn y", init, top=TELL)


def test_optimize_keeps_what_gains_and_its_script_reproduces_it(model, tmp_path, capsys):
    script = tmp_path / "out" / "best.py"

    result = CliRunner().invoke(
        kernelscope, ["try", str(model), "--device=cpu", "--optimize", "--json", f"--script={script}"]
    )

    best = Optimization.from_json(result.stdout)
    assert result.exit_code == 0
    assert best.fixes == ["channels_last", "torch_compile"]
    assert (best.speedup, best.compile_speedup) == pytest.approx((1 / 0.3, 2))
    assert [each.fix for each in best.attempts if each.is_baseline] == ["torch_compile"]
    assert {each.fix: (each.state, each.kept) for each in best.attempts if not each.is_baseline} == {
        "pad_linear": ("measured", False),
        "channels_last": ("measured", True),
        "fused_attention": ("not_applicable", False),
        "torch_compile": ("measured", True),
    }
    first, second = (each for each in best.attempts if each.kept)
    assert second.total_speedup == pytest.approx(first.measured_speedup * second.measured_speedup)
    assert best.code.lines == ["model.to(memory_format=torch.channels_last)", "model.compile()"]
    assert len(script.read_text().splitlines()) < 25
    lines = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout.splitlines()
    assert (lines[0], lines[-2]) == ("compiled: False channels-last: False", "compiled: True channels-last: True")
    assert "ms a step before" in lines[-1]
    print_result(best, script)
    assert "with Channels-last + torch.compile" in capsys.readouterr().out


def test_with_no_budget_left_plain_compile_still_wins(model):
    best = optimize(model, device="cpu", budget=0.001)

    assert [(each.fix, each.is_baseline, each.kept) for each in best.attempts] == [("torch_compile", True, True)]
    assert (best.fixes, best.speedup) == (["torch_compile"], best.compile_speedup)
    assert "The budget ran out. Not tried: Padded" in best.notes[-1]
    assert "torch.compile" not in best.notes[-1]


@pytest.mark.parametrize(("first_ms", "fresh_ms"), [(1.0, 0.5), (0.5, 1.0)])
def test_where_fresh_timings_overturn_an_attempt_its_figures_agree_with_whether_it_is_kept(first_ms, fresh_ms):
    compiled = ("torch_compile",)
    first, fresh = (StepTimes({(): np.ones(20), compiled: np.full(20, ms)}) for ms in (first_ms, fresh_ms))
    pool = SimpleNamespace(notes=[], mode="inference", device=SimpleNamespace(name="CPU"), path=Path("model.py"))
    pool.is_script = False
    pool.progress, pool.running, pool.time = (lambda *arguments: None), (lambda fixes: None), (lambda *fixes: fresh)
    plain = FixAttempt(fix=compiled[0], cause="", kernel_kind=None, changes_numerics=False, state="measured")
    first.fill(plain, compiled)
    plain.is_baseline, search = True, FixSearch(pool, budget=1)
    search._attempts, search._plain, search._kept = [plain], {compiled: first}, compiled if plain.is_faster else ()
    search._checker = SimpleNamespace(prepare=lambda *fixes: None)

    (attempt,) = search._conclude(None).attempts
    assert (attempt.kept, attempt.is_faster, attempt.measured_speedup) == (fresh_ms < 1, fresh_ms < 1, 1 / fresh_ms)


def report(**speedups):
    findings = [SimpleNamespace(cause=cause, speedup=speedup) for cause, speedup in speedups.items()]
    hotspots = [SimpleNamespace(kind="attention", share=0.6)]
    return SimpleNamespace(findings=findings, minor_findings=[], options=[], hotspots=hotspots)


def tried(fix, kept=False, on_top_of=()):
    about = {"cause": "", "kernel_kind": None, "changes_numerics": False, "state": "measured"}
    return FixAttempt(fix=fix, kept=kept, on_top_of=list(on_top_of), **about)


def test_fixes_come_by_predicted_gain_then_memory_then_share_of_time():
    fixes, found = list(FIXES.values()), report(launch_overhead=2, no_tensor_cores=3)

    assert next_fix(fixes, [], found, {}).name == "tf32"
    assert next_fix(fixes, [], found, {"tf32": 1}).name == "cuda_graphs"
    assert next_fix(fixes, [], report(), {"channels_last": 1.3}).name == "channels_last"
    assert next_fix(fixes, [], report(), {}).name == "fused_attention"


def test_compiling_waits_for_the_quick_fixes_that_promise_a_gain():
    fixes = list(FIXES.values())

    assert next_fix(fixes, [], report(unfused_elementwise=2, memory_layout=1.1), {}).name == "channels_last"
    assert next_fix(fixes, [], report(unfused_elementwise=2, memory_layout=1.01), {}).name == "torch_compile"


@pytest.mark.parametrize("state", ["measured", "not_applicable"])
def test_a_reverted_fix_gets_one_more_chance_when_the_bottleneck_moves(state):
    fixes, host_bound = [FIXES["cuda_graphs"], FIXES["tf32"]], report(launch_overhead=2)
    attempts = [tried("cuda_graphs"), tried("tf32", kept=True)]
    attempts[0].state = state

    assert next_fix(fixes, attempts, host_bound, {}).name == "cuda_graphs"
    assert next_fix(fixes, attempts, report(), {}) is None
    assert next_fix(fixes, [*attempts, tried("cuda_graphs", on_top_of=["tf32"])], host_bound, {}) is None


def test_only_a_gain_beyond_the_noise_counts():
    noise = np.random.default_rng(0).lognormal(0, 0.3, (2, 20))

    assert StepTimes({(): 2 * noise[0], ("fix",): noise[1]}).is_faster(("fix",))
    assert not StepTimes({(): 1.05 * noise[0], ("fix",): noise[0][::-1]}).is_faster(("fix",))
    assert not StepTimes({(): np.full(20, 1.01), ("fix",): np.ones(20)}).is_faster(("fix",))


def test_a_machine_that_changes_speed_during_a_round_does_not_move_the_speedup():
    rounds = Rounds(over=())
    rounds.samples = [{(): before, ("fix",): after} for before, after in [(2, 1)] * 7 + [(2, 3)] + [(6, 3)] * 8]

    assert rounds.times.speedup(("fix",)).value == 2
    assert [rounds.times.step_ms(fixes) for fixes in [(), ("fix",)]] == [4, 2]
