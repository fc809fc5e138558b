"""Parse the names that profilers give to element types."""

from functools import lru_cache
from typing import NamedTuple


class DType(NamedTuple):
    name: str
    size: int  # bytes
    packed: int = 1  # numbers in each element

    @property
    def is_float(self) -> bool:
        return self.name.startswith(("fp", "bf"))


FP32 = DType("fp32", 4)

_SPELLINGS = {
    DType("fp64", 8): ("double", "f64"),
    FP32: ("float", "f32", "fp32"),
    DType("fp16", 2): ("half", "f16", "fp16", "float16"),
    DType("bf16", 2): ("bfloat16", "bf16", "bfp16"),
    DType("int64", 8): ("long", "long int", "long long int", "__int64", "long unsigned int", "int64", "s64", "u64"),
    DType("int32", 4): ("int", "unsigned int", "int32", "s32", "u32"),
    DType("int16", 2): ("short", "short int", "short unsigned int", "int16", "s16", "u16"),
    DType("int8", 1): ("char", "signed char", "byte", "unsigned char", "int8", "uint8", "s8", "u8"),
    DType("fp4", 1, packed=2): ("float4_e2m1fn_x2",),
    DType("bool", 1): ("bool", "pred"),
    DType("complex64", 8): ("complex<float>",),
    DType("complex128", 16): ("complex<double>",),
}
_BY_SPELLING = {spelling: dtype for dtype, spellings in _SPELLINGS.items() for spelling in spellings}


@lru_cache(maxsize=256)
def dtype_of(spelling: str) -> DType | None:
    """Return the element type, or None for an argument that is not a tensor, such as "Scalar"."""
    name = spelling.rpartition("c10::")[2].lower()
    return DType("fp8", 1) if name.startswith(("float8", "f8e")) else _BY_SPELLING.get(name)
