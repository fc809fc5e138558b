"""Define what an operator must compute and move."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kernelscope_analysis.dtypes import DType
from kernelscope_analysis.operators.inputs import Inputs


class Gemm(NamedTuple):
    """A batched GEMM multiplies `batch` pairs of an m×k and a k×n matrix."""

    batch: int
    m: int
    n: int
    k: int
    a_transposed: bool
    b_transposed: bool

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def row_lengths(self) -> set[int]:
        """Return the contiguous dimension of each operand and of the result."""
        return {self.m if self.a_transposed else self.k, self.k if self.b_transposed else self.n, self.n}


class FusedAttention(NamedTuple):
    width: int  # of a head
    is_causal: bool
    is_masked: bool
    has_dropout: bool
    is_backward: bool


@dataclass(frozen=True)
class Cost:
    """A multiply-add is two FLOPs. Each input is read once, and each output written once."""

    kind: str
    flops: float
    read_bytes: float
    written_bytes: float
    dtype: DType
    gemm: Gemm | None = None
    attention: FusedAttention | None = None
    is_upper_bound: bool = False  # the kernel may skip work that the shapes imply, as under a sliding window

    @property
    def bytes(self) -> float:
        return self.read_bytes + self.written_bytes


Model = Callable[[Inputs], Cost]
MATRIX_KINDS = ("matmul", "convolution", "attention")
