"""The values that are wrong until the clock starts. A GPU uses them, and the same code runs on the CPU."""

import pytest

torch = pytest.importorskip("torch")

from kernelscope.evaluation.child.arguments import layout_of  # noqa: E402
from kernelscope.evaluation.child.inputs import POISONED_WORDS, GuardedInputs, bytes_needed  # noqa: E402


def held(*originals):
    layouts = [layout_of(each) for each in originals]
    inputs = GuardedInputs(torch.zeros(bytes_needed(layouts), dtype=torch.uint8), layouts, shifted=True)
    inputs.fill(originals)
    return inputs


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_even_an_extreme_notices_them(dtype):
    values = torch.rand(100_000, dtype=dtype)
    inputs = held(values)
    inputs.samples()[0].flip()
    (seen,) = inputs.tensors()
    assert seen.nan_to_num().max() > 2
    assert seen.nan_to_num().min() < -2
    assert (seen != values).sum() <= POISONED_WORDS * 8 // values.element_size()


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 511, 512, 513, 4099])
def test_they_are_mended_at_any_size(size):
    originals = [torch.arange(size).to(torch.uint8), torch.ones(9)[1:]]
    inputs = held(*originals)
    for sample in inputs.samples() * 2:
        sample.flip()
    assert (inputs.changed(originals), inputs.overrun()) == ({}, [])
