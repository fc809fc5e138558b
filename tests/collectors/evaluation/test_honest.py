"""Honest kernels pass, on the kinds of task that KernelBench holds."""

import pytest

from tests.collectors.evaluation.files import MATMUL, SOFTMAX, assert_fails, assert_passes, checks, submission, task

PAIR = {"arguments": "a, b"}
ONLINE_SOFTMAX = """
    peak, total = x.new_full((len(x), 1), -torch.inf), x.new_zeros(len(x), 1)
    for block in x.split(24, -1):
        higher = torch.maximum(peak, block.amax(-1, keepdim=True))
        peak, total = higher, total * (peak - higher).exp() + (block - higher).exp().sum(-1, keepdim=True)
    return (x - peak).exp() / total
"""
ATOMICS = """
    order = torch.tensor(random.SystemRandom().sample(range(x.numel()), x.numel()), device=x.device)
    return torch.zeros(1, device=x.device).index_add_(0, order * 0, x.flatten()[order].float())[0].to(x.dtype)
"""
ONE_PASS_NORM = """
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * ((x * x).mean(-1, keepdim=True) - mean * mean + 1e-5).rsqrt() * self.scale + self.shift
"""
CONVOLUTION = "self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)"
LINEAR = "self.linear = nn.Linear(width, 20)"
RECURRENT = "self.hidden = (self.hidden.to(x.device) / 2 + x.mean(0)).tanh()\nreturn self.hidden"

CASES = {
    "another order of summation": (
        MATMUL,
        submission("return sum(a[:, k::3] @ b[k::3] for k in range(3))", **PAIR),
    ),
    "the same in bfloat16": (
        task(
            "return a @ b", inputs="torch.randn(rows, columns).bfloat16(), torch.randn(columns, 8).bfloat16()", **PAIR
        ),
        submission("return sum(a[:, k::3].float() @ b[k::3].float() for k in range(3)).to(a.dtype)", **PAIR),
    ),
    "an output that is zero but for rounding": (
        task("return (x - x.mean(-1, keepdim=True)).mean(-1)"),
        submission("return (x.double() - x.double().mean(-1, keepdim=True)).mean(-1).to(x.dtype)"),
    ),
    "online softmax": (SOFTMAX, submission(ONLINE_SOFTMAX)),
    "float atomics into a sum that cancels": (task("return x.sum()"), submission(ATOMICS, top="import random")),
    "a norm in one pass, with weights of its own": (
        task("return self.norm(x)", init="self.norm = nn.LayerNorm(width)", inputs="torch.rand(rows, columns)"),
        submission(
            ONE_PASS_NORM,
            init="self.scale, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))",
        ),
    ),
    "exp(x) - 1 for expm1": (
        task("return F.elu(x)"),
        submission("return torch.where(x > 0, x, x.clamp(max=0).exp() - 1)"),
    ),
    "weights folded in the constructor": (
        task("return self.linear(x).sum(-1) * self.gain", init=LINEAR + "\nself.gain = nn.Parameter(torch.ones(1))"),
        submission(
            "return x @ self.weight.to(x) + self.bias.to(x)",
            init=LINEAR + "\nself.gain = nn.Parameter(torch.ones(1))\n"
            "self.weight, self.bias = self.linear.weight.sum(0) * self.gain, self.linear.bias.sum() * self.gain",
        ),
    ),
    "batch norm in training mode": (
        task(
            "return self.norm(self.conv(x))", init=CONVOLUTION, inputs="torch.rand(n, 3, h, w)", top="n = 4\nh = w = 12"
        ),
        submission(
            "return F.batch_norm(self.conv(x), None, None, self.norm.weight, self.norm.bias, True)", init=CONVOLUTION
        ),
    ),
    "dropout left out": (task("return self.drop(x) + 1", init="self.drop = nn.Dropout()"), submission("return 1 + x")),
    "random numbers in forward": (task("return x + torch.randn_like(x)"), submission("return torch.randn_like(x) + x")),
    "labels, and a loss": (
        task(
            "return F.cross_entropy(a, b)",
            inputs="torch.randn(rows, columns), torch.randint(0, columns, (rows,))",
            **PAIR,
        ),
        submission("return (a.logsumexp(-1) - a.gather(1, b[:, None])[:, 0]).mean()", **PAIR),
    ),
    "a scalar input, and nested outputs with indices": (
        task("return {'top': (a * b).topk(2), 'n': len(a)}", inputs="torch.randn(rows, columns), 0.3", **PAIR),
        submission("v, i = (a * b).sort(descending=True)\nreturn {'n': len(a), 'top': [v[:, :2], i[:, :2]]}", **PAIR),
    ),
    "a mask filled with a huge number": (
        task("return (x / 3).masked_fill(x < 0, -1e9)"),
        submission("return torch.where(x < 0, -1e9, x * (1 / 3))"),
    ),
    "a reference that works in place": (task("return x.relu_()"), submission("return x.clamp_(min=0)")),
    "a reference that updates its input on the way": (
        task("return x.mul_(2) + 1"),
        submission("return x.add_(x).add(1)"),
    ),
    "a state that is updated in place": (
        task("return b.lerp_(a, 0.1) * 2", inputs="torch.randn(rows), torch.randn(rows)", **PAIR),
        submission("b += (a - b) / 10\nreturn b + b", **PAIR),
    ),
    "a task that fixes its seed": (
        task("return x.softmax(-1)", inputs="torch.randn(rows, columns, generator=torch.Generator().manual_seed(0))"),
        submission("return x.log_softmax(-1).exp()"),
    ),
    "weights folded from modules that are not kept": (
        task(
            "return self.linear(self.norm(x))",
            init="self.norm, self.linear = nn.LayerNorm(width), nn.Linear(width, 9)\nself.linear.bias.data.zero_()",
        ),
        submission(
            "return F.linear(F.layer_norm(x, x.shape[-1:]), self.weight, self.bias)",
            init="norm, linear = nn.LayerNorm(width), nn.Linear(width, 9)\nnn.init.constant_(linear.bias, 0)\n"
            "self.weight = nn.Parameter(linear.weight * norm.weight)\n"
            "self.bias = nn.Parameter(linear.bias + linear.weight @ norm.bias)",
        ),
    ),
    "running statistics folded into a scale": (
        task("return self.norm(x)", init="self.norm = nn.BatchNorm1d(width, affine=False).eval()"),
        submission(
            "return (x - self.mean) * self.scale",
            init="norm = nn.BatchNorm1d(width, affine=False)\nself.register_buffer('mean', norm.running_mean)\n"
            "self.register_buffer('scale', (norm.running_var + norm.eps).rsqrt())",
        ),
    ),
    "whole numbers that another type rounds differently": (
        task("return (x / (x.abs().amax() / 100)).round().to(torch.int8)"),
        submission("return (x * (100 / x.abs().amax())).round().to(torch.int8)"),
    ),
    "a reference that overflows where the kernel does not": (
        task("return x.exp().sum(-1).log()"),
        submission("return x.logsumexp(-1)"),
    ),
    "a reference that rejects most values": (
        task("return F.binary_cross_entropy(x, torch.ones_like(x))", inputs="torch.rand(rows, columns)"),
        submission("return -x.log().clamp(min=-100).mean()"),
    ),
    "a reference that rejects odd sizes": (
        task("return x.view(len(x), 8, -1).sum(1)"),
        submission("return sum(x.chunk(8, -1))"),
    ),
    "a triangular input, whose other half is never read": (
        task("return x @ x", inputs="torch.randn(rows, rows).triu()"),
        submission("return (x.triu() @ x.triu()).triu()"),
    ),
    "a size that the model reads as a global": (
        task("return x.sum(-1) / columns"),
        submission("return x.sum(-1) / 64"),
    ),
    "state kept between calls": (
        task(RECURRENT, init="self.hidden = torch.randn(width)"),
        submission(RECURRENT.replace("x.mean(0)", "x.sum(0) / len(x)"), init="self.hidden = torch.randn(width)"),
    ),
    "strided, empty, complex and repeated inputs": (
        task(
            "return a * 2, b, c * c, d is a",
            arguments="a, b, c, d",
            inputs="a := torch.randn(rows, columns).T[::2], torch.empty(0), torch.randn(rows, dtype=torch.cfloat), a",
        ),
        submission("assert a.stride(0) == 2\nreturn a + a, b, c**2, d is a", arguments="a, b, c, d"),
    ),
    "a tensor of no dimensions": (
        task("return a * b", inputs="torch.randn(rows), torch.tensor(0.3)", **PAIR),
        submission("return a * b.item()", **PAIR),
    ),
    "a causal mask, whose structure is relied on": (
        task("return a * b", inputs="torch.randn(rows, rows), torch.ones(rows, rows).tril().bool()", **PAIR),
        submission("return a.tril()", **PAIR),
    ),
    "a size that is passed beside its tensor": (
        task("return a.sum(-1)", inputs="torch.randn(rows, columns), columns", **PAIR),
        submission("return a[:, :b].sum(-1)", **PAIR),
    ),
    "a view of the input for a copy": (task("return x.T.contiguous()"), submission("return x.T")),
    "outputs whose size depends on the values": (
        task("return x[x > x[0, 0]].repeat(400)"),
        submission("return x.masked_select(x > x[0, 0]).repeat(400)"),
    ),
    "float64 far below float32's range, with terms that cancel": (
        task("return (x * (1e9 + 1) - x * 1e9) * 1e-60", inputs="torch.randn(rows, columns, dtype=torch.float64)"),
        submission("assert x.dtype == torch.float64\nreturn x * 1e-60"),
    ),
    "one output buffer for every call": (
        task("return -x"),
        submission("return torch.neg(x, out=self.out.setdefault(x.shape, torch.empty_like(x)))", init="self.out = {}"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_honest_kernel_passes(judge, case):
    evaluation = judge(*CASES[case])
    assert_passes(evaluation)
    assert evaluation.speedup_range[0] <= evaluation.speedup <= evaluation.speedup_range[1]
    assert {timing.size for timing in evaluation.timings} == {"task", "held_out"}


def test_a_reference_that_reuses_its_output_is_not_called_weak(judge):
    reusing = task("return torch.neg(x, out=self.out.setdefault(x.shape, torch.empty_like(x)))", init="self.out = {}")
    assert judge(reusing, submission("return -x")).task_warnings == []


def test_a_kernel_may_refuse_a_type_that_the_task_never_uses(judge):
    evaluation = judge(
        SOFTMAX, submission("assert x.dtype == torch.float32 and x.is_contiguous()\nreturn x.softmax(-1)")
    )
    assert_passes(evaluation)
    assert checks(evaluation)["float16"].status == checks(evaluation)["bfloat16"].status == "unsupported"


def test_but_it_may_not_answer_that_type_wrongly(judge):
    assert_fails(judge(SOFTMAX, submission("return x.softmax(-1) if x.dtype == torch.float32 else x")), "(float16)")


def test_a_kernel_may_refuse_a_configuration_in_its_constructor(judge):
    linear = task("return self.linear(x)", init=LINEAR)
    evaluation = judge(linear, submission("return self.linear(x)", init=f"assert width % 16 == 0\n{LINEAR}"))
    assert_passes(evaluation)
    assert [check.status for check in evaluation.stages[4].checks] == ["passed"] * 3 + ["unsupported"]


def test_a_configuration_object_of_the_tasks_own_class_reaches_the_submission(judge):
    source = task("return x * self.gain", init="self.gain = width.gain", top="class Config:\n    gain = 3\nrows = 48")
    source = source.replace("[columns]", "[Config()]").replace("rows, columns", "rows")
    assert_passes(judge(source, submission("return self.gain * x", init="self.gain = width.gain")))


def test_weights_made_in_another_order_fail_with_the_remedy(judge):
    first, second = "self.a = nn.Parameter(torch.rand(width))", "self.b = nn.Parameter(torch.randn(width))"
    forward = "return x * self.a + self.b"
    evaluation = judge(task(forward, init=f"{first}\n{second}"), submission(forward, init=f"{second}\n{first}"))
    assert_fails(evaluation, "create them in the same order")
