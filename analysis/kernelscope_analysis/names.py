"""Make short, readable names for kernels and operators."""

import hashlib
import re
from functools import lru_cache

MAX_NAME_LENGTH = 64

_WRAPPER = re.compile(r"(elementwise|multi_tensor_apply)_kernel|^reduce_kernel|^(Kernel2?|device_kernel|kentry)$")
# These say little without their namespace.
_GENERIC = re.compile(r"kernel|GemmKernel|Marlin|dispatch|combine")
# What PyTorch and CUTLASS wrap around the part that says what a kernel does.
_PLUMBING = re.compile(
    r"at|native|c10|std|detail|cutlass|cute|void|const|operator|lambda|array|Array|anonymous|namespace|unsigned|signed"
    r"|u?int\d*(_t)?|long|char|short|bool|true|false|float|double|__half|__nv_bfloat16|Half|BFloat16"
    r"|gpu_kernel\w*|TensorIterator\w*"
    r"|(AUnary|BUnary|Binary|Unary|BinaryOp\w+|UnaryOp|PointwiseOp\w+|TernaryOp\w+)Functor|\w*TensorList\w*Metadata"
    r"|ReduceOp|func_wrapper_t|binary_internal|memory|\w*OffsetCalculator|kernel|gemm|enable_sm\w+"
)
_DECORATION = re.compile(
    r"^(CUDAFunctor(OnSelf|OnOther)?_|launch_)|(CUDA)?(Kernel(Impl)?|Functor|Ops)$|(_cuda|_kernel|_impl|_functor)+$"
)
_TYPES = {  # narrowest first, since a kernel's sums and scales are wider than its operands
    "fp4": re.compile(r"e2m1"),
    "fp8": re.compile(r"e4m3|e5m2"),
    "bf16": re.compile(r"BFloat16|bfloat16"),
    "fp16": re.compile(r"Half|__half|half_t"),
    "fp32": re.compile(r"float"),
    "fp64": re.compile(r"double"),
}


def stable_id(name: str) -> str:
    return hashlib.blake2b(name.encode(errors="replace"), digest_size=6).hexdigest()


def without_numbers(name: str) -> str:
    """Return the name that numbered ranges share, such as "iteration" for "iteration 12"."""
    return re.sub(r"\d+", "", name).strip(" #_-.:") or name


def module_class(name: str) -> str:
    return re.sub(r"^nn\.Module: |_\d+$", "", name)


def operator_name(name: str) -> str:
    return name.removeprefix("autograd::engine::evaluate_function: ")


@lru_cache(maxsize=1 << 14)
def short_name(name: str) -> str:
    if name.startswith(("Memcpy", "Memset")):
        return name
    if tensile := re.match(r"Cijk_(\w{3,4}_\w{3,4})_(\w+?)_.*?(MT\d+x\d+x\d+)", name):
        return f"Tensile GEMM {tensile[2]} {tensile[3]} {tensile[1]}"
    if experts := re.fullmatch(r"_(matmul_ogs)_([NT]{3}_\w{1,60}_\d+x[\dx]+)(_[a-z]\w{0,20})?", name):
        return f"{experts[1]}{experts[3] or ''} {experts[2]}"  # a layer's two GEMMs differ only in the activation
    text = name.replace("(anonymous namespace)", "").replace("<unnamed>", "").removeprefix("void ")
    if text.startswith("_Z"):
        text = _mangled_function(text)
    if text.startswith("std::enable_if<"):
        text = text.partition(">::type ")[2] or text
    head = re.split(r"[<(]", text, maxsplit=1)[0]
    function, arguments = _unqualified(head) or name, _template_arguments(text[len(head) :])
    if _WRAPPER.search(function) and (inner := _first_meaningful(arguments)):
        function = _wrapped(function, inner if "::" in inner else _DECORATION.sub("", inner) or inner)
    function = re.sub(r"_execute_\w*kernel.*|_warpgroupsize\w+|_stage\d+_warpsize\w+", "", function)
    function += " grouped" if "GroupProblemShape" in name else ""
    dtype = next((short for short, spelling in _TYPES.items() if spelling.search(arguments)), None)
    return _shortened(function) + (f" ({dtype})" if dtype and dtype not in function else "")


def _unqualified(qualified: str) -> str:
    parts = [part.strip() for part in qualified.split("::") if part]
    return "::".join(parts[-2:] if parts and _GENERIC.fullmatch(parts[-1]) else parts[-1:])


def _template_arguments(rest: str) -> str:
    """Return what follows a function's name, without its parameters, whose types include those of scales."""
    depth = 0
    for bracket in re.finditer(r"[<>]", rest) if rest.startswith("<") else ():
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            return rest[: bracket.end()]
    return rest if depth else ""


def _first_meaningful(arguments: str) -> str | None:
    for qualified in re.findall(r"\b[A-Za-z_]\w+(?:(?:::)+[A-Za-z_]\w*)*", arguments):
        if not _PLUMBING.fullmatch(qualified.rpartition("::")[2]):
            return _unqualified(qualified)
    return None


def _shortened(function: str) -> str:
    """Cut a long name in the middle, because a library's variants of a kernel often differ only at the end."""
    tail = MAX_NAME_LENGTH // 4
    return function if len(function) <= MAX_NAME_LENGTH else f"{function[: 3 * tail - 1]}…{function[-tail:]}"


def _wrapped(wrapper: str, inner: str) -> str:
    if "elementwise" in wrapper:
        return f"{inner} {'elementwise' if wrapper.startswith('vectorized') else 'strided elementwise'}"
    suffix = {"reduce_kernel": " reduction", "multi_tensor_apply_kernel": " multi-tensor"}.get(wrapper, "")
    return inner + suffix


def _mangled_function(name: str) -> str:
    """Return an Itanium-mangled function's qualified name, and for a wrapper the name of the class that it runs."""
    parts, rest = _mangled_parts(name.removeprefix("_Z").lstrip("NL"))
    if parts and _WRAPPER.search(parts[-1]) and (inner := re.match(r"I(?:L\w\d+E)*N(?:S\d*_)?(\d.*)", rest)):
        return f"{parts[-1]}<{'::'.join(_mangled_parts(inner[1])[0])}>"
    return "::".join(parts) or name


def _mangled_parts(rest: str) -> tuple[list[str], str]:
    """Split off the leading identifiers, each of which follows its length."""
    parts = []
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return parts, rest
