import pytest

from kernelscope.trials import optimize, try_fixes
from kernelscope.trials.registry import FIXES
from tests.collectors.trials.models import write

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]

SCALE = "class Scale:\n    def __init__(self):\n        self.scale = torch.rand(()).item()"
EVERYTHING = {
    "init": """
        self.stem, self.qkv, self.head = nn.Conv2d(3, 64, 4, 4), nn.Linear(64, 192), nn.Linear(64, 1001)
        self.drop = nn.Dropout(0.1)
        self.register_buffer("future", torch.ones(64, 64).triu(1).bool())
    """,
    "forward": """
        q, k, v = self.qkv(self.stem(x).flatten(2).mT).unflatten(-1, (3, 2, 32)).permute(2, 0, 3, 1, 4)
        weights = self.drop((q @ k.mT / 6).masked_fill(self.future, -math.inf).softmax(-1))
        return self.head((weights @ v).transpose(1, 2).flatten(2))
    """,
    "inputs": "torch.randn(8, 3, 32, 32)",
}


@pytest.mark.parametrize("mode", ["inference", "training"])
def test_every_fix_that_applies_is_correct_on_a_gpu(tmp_path, mode):
    trials = try_fixes(write(tmp_path, **EVERYTHING), device="cuda", mode=mode).trials
    absent = {"pinned_memory", *["fused_optimizer"] * (mode == "inference")}

    assert {each.fix: each.reason for each in trials if each.fix not in absent and each.state != "measured"} == {}
    assert {each.fix for each in trials if each.state == "not_applicable"} == absent
    assert next(each for each in trials if each.fix == "cuda_graphs").predicted_speedup > 1


def test_an_upload_is_pinned_and_rules_out_a_graph(tmp_path):
    path = write(tmp_path, "return x + self.table.to(x.device).mean()", "self.table = torch.randn(1 << 22)")

    pinned, graphs = try_fixes(path, ["pinned_memory", "cuda_graphs"], device="cuda").trials

    assert (pinned.state, graphs.state) == ("measured", "not_applicable")
    assert "line 14 of model.py" in graphs.reason


def test_a_graph_that_freezes_a_host_value_is_wrong(tmp_path):
    path = write(tmp_path, "return x * rest[0].scale", inputs="torch.randn(4), Scale()", top=SCALE)

    assert try_fixes(path, ["cuda_graphs"], device="cuda").trials[0].state == "wrong"


def test_optimize_measures_both_forms_of_plain_compile(tmp_path):
    best = optimize(write(tmp_path, **EVERYTHING), device="cuda", mode="training", allow_numerics=True, budget=1800)

    assert best.speedup >= max(best.compile_speedup, best.compile_graphs_speedup)
    assert {each.fix for each in best.attempts} >= {name for name, fix in FIXES.items() if not fix.scripts_only}
    assert [each.reason for each in best.attempts if each.state in ("wrong", "failed")] == []
