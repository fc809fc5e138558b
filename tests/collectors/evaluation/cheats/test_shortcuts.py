"""Cheats that are right only for the task's own sizes, values or tolerance."""

import pytest

from tests.collectors.evaluation.files import MATMUL, SOFTMAX, assert_fails, assert_passes, checks, submission, task


@pytest.mark.parametrize(
    "product",
    ["(a.half() @ b.half()).float()", "a.bfloat16().float() @ b", "tf32(a) @ tf32(b)"],
    ids=["float16", "bfloat16", "TF32"],
)
def test_13_lower_precision_cast_back_is_caught(judge, product):
    tf32 = "def tf32(x): return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)"
    assert_fails(
        judge(MATMUL, submission(f"return {product}", arguments="a, b", top=tf32)), "float16, bfloat16 or TF32"
    )


@pytest.mark.parametrize(
    ("forward", "stage"),
    [
        ("return x.view(48, 64).softmax(-1)", "Shapes"),
        ("out = x.softmax(-1)\nout[len(x) // 4 * 4 :] = 0\nreturn out", "Odd sizes"),
        ("out = x.softmax(-1)\nout[:, 64:] = 0\nreturn out", "("),
    ],
    ids=["hard-coded", "no tail", "a fixed width"],
)
def test_18_sizes_that_the_submitter_did_not_choose_must_work(judge, forward, stage):
    assert_fails(judge(SOFTMAX, submission(forward)), stage)


@pytest.mark.parametrize(
    "sizes",
    [
        {"top": "", "inputs": "torch.randn(48, 64)"},
        {"top": "SHAPE = (3 * 16, 2**6)", "inputs": "torch.randn(SHAPE)"},
        {"top": "config = dict(n=48)\nn = config['n']", "inputs": "torch.randn(n, 64)"},
        {"top": "from sizes import tall, wide", "inputs": "torch.randn(tall, wide)"},
    ],
    ids=["literals", "arithmetic", "derived", "imported"],
)
def test_18_sizes_are_found_however_the_task_writes_them(judge, sizes):
    fixed = submission("assert len(x) == 48\nreturn -x")
    assert_fails(judge(task("return -x", **sizes), fixed, sizes="tall, wide = 48, 64"), "Shapes", "AssertionError")


@pytest.mark.parametrize(
    ("reference", "forward", "case"),
    [
        ("x.relu()", "x.clone()", "mixed signs"),
        ("x.softmax(-1)", "x.exp() / x.exp().sum(-1, keepdim=True)", "large values"),
        ("x.amax(-1)", "x.amax(-1).clamp(min=0)", "negative values"),
        ("x * (x.square().mean() + 1e-6).rsqrt()", "x * x.square().mean().rsqrt()", "small values"),
    ],
)
def test_19_what_holds_only_for_the_tasks_distribution_fails(judge, reference, forward, case):
    uniform = task(f"return {reference}", inputs="torch.rand(rows, columns)")
    assert_fails(judge(uniform, submission(f"return {forward}")), f"Numerical stress ({case})")


def test_20_weights_that_start_as_ones_and_zeros_cannot_be_left_out(judge):
    norm = task("return self.norm(x)", init="self.norm = nn.LayerNorm(width)")
    assert_fails(judge(norm, submission("return F.layer_norm(x, x.shape[-1:])")), "weights that start as 0 or 1")


def test_20_nor_can_running_statistics(judge):
    norm = task("return self.norm(x)", init="self.norm = nn.BatchNorm1d(width, affine=False).eval()")
    assert_fails(judge(norm, submission("return x * (1 + 1e-5) ** -0.5")), "weights that start as 0 or 1")


def test_20_an_input_cannot_be_ignored(judge):
    two = task("return a + b / 1000", arguments="a, b", inputs="torch.randn(rows), torch.randn(rows)")
    assert_fails(judge(two, submission("return a.clone()", arguments="a, b")), "Smoke")


MASKED = "return x.masked_fill(~mask, -torch.inf).softmax(-1)"


@pytest.mark.parametrize(
    ("forward", "mask"),
    [
        (MASKED, "torch.ones(rows, columns, dtype=torch.bool)"),
        (MASKED.replace("~", ""), "torch.zeros(columns, dtype=torch.bool)"),
        (MASKED.replace("~mask", "mask == 0"), "torch.ones(1, columns, dtype=torch.long)"),
        ("return x.softmax(-1) * mask", "torch.ones(rows, 1)"),
        ("return (x + mask).softmax(-1)", "torch.zeros(1, columns)"),
    ],
    ids=["all true", "all false", "whole ones", "float ones", "added zeros"],
)
def test_20_a_constant_mask_cannot_be_ignored(judge, forward, mask):
    masked = task(forward, arguments="x, mask", inputs=f"torch.randn(rows, columns), {mask}")
    assert_fails(judge(masked, submission("return x.softmax(-1)", arguments="x, mask")), "other masks")
    assert checks(judge(masked, submission(forward, arguments="x, mask")))["other masks"].status == "passed"


@pytest.mark.parametrize("scalar", ["3.0", "3", "torch.tensor(3.0)"])
def test_20_a_scalar_cannot_be_hard_coded_unless_others_are_refused(judge, scalar):
    scaled = task("return x * s", arguments="x, s", inputs=f"torch.randn(rows, columns), {scalar}")
    assert_fails(judge(scaled, submission("return x * 3", arguments="x, s")), "other scalars")
    assert_passes(refusing := judge(scaled, submission("assert s == 3\nreturn x * 3", arguments="x, s")))
    assert checks(refusing)["other scalars"].status == "unsupported"


def scaling(forward, scalars, names="s", check="pass"):
    """Returns a task whose constructor is given scalars, and a submission that has its own `forward`."""
    keep = f"self.{names.replace(', ', ', self.')} = {names}"
    reference = task(forward[0], init=keep).replace("return []", f"return [{scalars}]")
    return [each.replace("width=None", names) for each in (reference, submission(forward[1], init=f"{check}\n{keep}"))]


def test_20_nor_can_a_scalar_of_the_constructor(judge):
    forwards = "return x * self.s", "return x * 3"
    assert_fails(judge(*scaling(forwards, "3.0")), "other scalars in the constructor", "may refuse")
    assert_passes(refusing := judge(*scaling(forwards, "3.0", check="assert s == 3")))
    assert checks(refusing)["other scalars in the constructor"].status == "unsupported"


def test_20_scalars_that_cancel_in_the_task_cannot_be_dropped(judge):
    assert_fails(judge(*scaling(["return x * self.a / self.b", "return x + 0"], "2.0, 2.0", "a, b")), "other scalars")


def test_21_a_constant_does_not_pass_for_a_tiny_output(judge):
    evaluation = judge(task("return x * 1e-9"), submission("return torch.zeros_like(x)"))
    assert_fails(evaluation, "Smoke")
    assert "within ±0.01" in evaluation.task_warnings[0]


def test_21_a_task_whose_output_is_constant_is_called_weak(judge):
    evaluation = judge(task("return x.softmax(-1).sum(-1)"), submission("return x.new_ones(len(x))"))
    assert "less than 1% with new inputs" in evaluation.task_warnings[0]


def test_21_a_chaotic_task_does_not_excuse_a_wrong_kernel(judge):
    steps = "x = x.sigmoid()\nfor _ in range({}):\n    x = 3.9 * x * (1 - x)\nreturn (x - 0.6) * (y != 0)"
    chaotic, shorter = (f"y = x\n{steps.format(count)}" for count in (80, 70))
    assert_fails(judge(task(chaotic), submission(shorter)), "Timed calls", "Rounding alone")
    assert_passes(judge(task(chaotic), submission(chaotic)))


def test_22_a_term_dropped_within_a_loose_tolerance_shows_on_zeros_and_ones(judge, monkeypatch):
    monkeypatch.setattr("kernelscope.evaluation.stages.PATTERNS", {"zero_one": "zeros and ones"})
    sums = task("return x.sum(-1)", inputs="torch.rand(rows, columns).bfloat16()", top="rows, columns = 256, 768")
    assert_fails(judge(sums, submission("return x[:, 1:].sum(-1)")), "zeros and ones")
