import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from kernelscope.evaluation.child import comparison  # noqa: E402
from kernelscope.evaluation.child.arguments import take_apart  # noqa: E402
from kernelscope.evaluation.child.drawing import Drawn  # noqa: E402
from kernelscope.evaluation.child.outputs import Output  # noqa: E402
from kernelscope.evaluation.child.patterns import with_other_floats  # noqa: E402
from kernelscope.evaluation.child.sensitivity import Sensitivity  # noqa: E402
from kernelscope.evaluation.child.tensors import CPU_CHUNK as CHUNK  # noqa: E402
from kernelscope.evaluation.child.terms import Terms  # noqa: E402

NORMAL = np.random.default_rng(0).standard_normal(3 * CHUNK).astype(np.float32)


def differs(expected, actual, type="float32", spread=None, **terms):
    expected, actual = (torch.as_tensor(values).to(getattr(torch, type)) for values in (expected, actual))
    spreads = [] if spread is None else [torch.tensor(spread)]
    return comparison.compare([Output("", expected)], [actual], Terms(**terms), spreads)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(-100, 100))
def test_the_verdict_does_not_depend_on_the_scale(exponent):
    scale, values = np.float32(2.0**exponent), NORMAL[:999]
    assert not differs(values * scale, values * scale * np.float32(1 + 2e-6))
    assert differs(values * scale, values.astype(np.float16).astype(np.float32) * scale)


def test_one_wrong_element_is_found_and_named():
    actual = NORMAL.copy()
    actual[2 * CHUNK + 5] += 0.002
    assert "wrong in 1 of 786,432 elements: at [2, 5]" in differs(NORMAL.reshape(3, -1), actual.reshape(3, -1)).words


def test_a_masks_huge_values_do_not_widen_the_tolerance():
    assert differs(np.where(NORMAL < 0, -1e9, NORMAL), np.where(NORMAL < 0, -1e9, 0))


def test_16_bit_inputs_set_the_tolerance_of_a_32_bit_output():
    assert not differs(NORMAL, NORMAL * 1.002, input_types=["float16"])
    assert differs(NORMAL, NORMAL * 1.002, input_types=["int64"])


def test_an_index_may_differ_only_where_rounding_moves_the_references():
    assert not differs([1, 2], [1, 7], "int64", spread=[0, 5])
    assert differs([1, 2], [0, 2], "int64", spread=[0, 5])


def test_a_flag_may_differ_only_at_a_near_tie():
    x = torch.tensor([0.5, 1.0, 1.5])
    drawn, expected = Drawn(*take_apart([x], "task"), continuous=[True]), [Output("", x > 1)]
    *_, spreads = Sensitivity(lambda x: x > 1, drawn, [], 0, "cpu").spreads(expected, 1e-5, False, False)
    assert not comparison.compare(expected, [torch.tensor([False, True, True])], Terms(), spreads)
    assert comparison.compare(expected, [torch.tensor([True, False, True])], Terms(), spreads)


@pytest.mark.parametrize(
    ("expected", "actual"), [([1, np.inf], [1, -np.inf]), ([1, np.nan], [1, np.inf]), ([1.0, 2], [1, np.nan])]
)
def test_values_that_are_not_finite_must_match(expected, actual):
    assert differs(expected, actual)
    assert not differs(actual, actual)


def test_under_stress_nan_is_excused_only_if_the_reference_overflows():
    assert not differs([1, np.inf], [1.0, 5], may_overflow=True)
    assert differs([1, np.inf], [2.0, 5], may_overflow=True)
    assert differs([1.0, 5], [1, np.nan], may_overflow=True)


def test_a_looser_tolerance_also_moves_the_inputs_further():
    outputs = [Output("", torch.from_numpy(NORMAL))]
    assert comparison.perturbation_for(outputs, Terms()) < 1e-4
    assert comparison.perturbation_for(outputs, Terms(at_least=0.04)) == 0.01


def test_a_wrong_element_is_named_whatever_the_strides():
    expected = torch.from_numpy(NORMAL).view(2, 3, -1)
    actual = expected.permute(2, 0, 1).contiguous().permute(1, 2, 0)
    actual[1, 2, 77] += 1
    assert "wrong in 1 of 786,432 elements: at [1, 2, 77]" in differs(expected, actual).words


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(-130, 120), st.floats(-7, -3), st.floats(-7, -2), st.sampled_from([None, -1e9, np.inf, np.nan]))
def test_the_quick_comparison_accepts_nothing_that_the_rule_refuses(exponent, noise, outlier, filler):
    expected = torch.from_numpy(NORMAL[:999]) * 2.0**exponent
    actual = expected * (1 + 10**noise * torch.from_numpy(NORMAL[-999:]))
    actual[5] += 10**outlier * 2.0**exponent
    if filler is not None:
        expected[7:9] = actual[7:9] = filler
    by_the_rule = comparison._compare_floats("float32", expected, actual, None, Terms(), 2.0**-15, 0)
    assert differs(expected, actual) == (by_the_rule and by_the_rule._replace(words=f"output {by_the_rule.words}"))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(-1e6, 1e6, allow_subnormal=False), min_size=1, max_size=6))
def test_other_scalars_keep_their_signs_and_their_order(values):
    size, others = with_other_floats([64, tuple(values)])
    assert size == 64
    assert all(0.499 < new / old < 0.901 if old else new == 0 for old, new in zip(values, others, strict=True))
    assert [others[place] for place in np.argsort(values, kind="stable")] == sorted(others)
