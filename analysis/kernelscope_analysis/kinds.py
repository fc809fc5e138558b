"""Classify a kernel's work by its name, or else by its operator's."""

import re
from functools import lru_cache

from kernelscope_analysis.operators import is_pointwise

# A stored replay holds positions in this table, so a new kind goes last.
KINDS = {
    "matmul": "Matrix multiply",
    "attention": "Attention",
    "convolution": "Convolution",
    "norm": "Normalisation",
    "softmax": "Softmax",
    "loss": "Loss",
    "rotary": "Rotary embedding",
    "reduction": "Reduction",
    "pooling": "Pooling",
    "elementwise": "Elementwise",
    "optimizer": "Optimizer",
    "indexing": "Indexing",
    "layout": "Layout and casts",
    "communication": "Communication",
    "copy": "Copy",
    "other": "Other",
    "unknown": "Not recorded",
    "kv_cache": "KV cache write",
    "routing": "Expert routing",
    "sampling": "Sampling",
}

# Among the kernels of kind "matmul": those that run many experts' GEMMs, and those with operands of 8 bits or fewer.
GROUPED_GEMM = re.compile(r"moe|group(ed)?_?(gemm|mm|problem)|gemmgrouped|_matmul_ogs|^bmm_.*dynB", re.IGNORECASE)
QUANTIZED_GEMM = re.compile(
    r"marlin|machete|gptq|awq|mul_mat_(vec_)?q|fp[48]|e[2-5]m[1-3]|int[48]_?gemm|[_\d][is]8[is]8|a[48]w[48]|w[48]a(8|16)"
    r"|nvjet_(sm\d+_)?[qr]|^Cijk_\w{4}_\w{4}_[FBI]8",
    re.IGNORECASE,
)

INDUCTOR_KERNEL = re.compile(r"triton_(poi|red|per|for|tem)_")  # the operator that launches it has the same name

# FP32 matrix kernels, by the units that they run on.
PLAIN_FP32 = re.compile(r"(?<!convolve_)sgemm|simt|scudnn|ffma|f32f32_f32f32|^Cijk_\w{4}_\w{4}_SB?_")
TF32 = re.compile(r"tf32|xf32|tensorop_s1688(gemm|fprop|dgrad|wgrad)(?!_b?f16)|nvjet_(sm\d+_)?sss")

# The first match wins, so the specific comes before the general: a convolution is often an "implicit GEMM".
# ‹ and › stand where no letter may: at the edges of a word, in names that join words with underscores.
_PATTERNS = [
    ("routing", r"get_dispatch_layout"),  # DeepEP's only kernel that stays on its own GPU
    ("communication", r"nccl|rccl|mscc?l|(nv|roc_?)shmem|cross_device_reduce|quick_?reduce|userbuffers_"),
    ("communication", r"(‹|shot|moe)all_?(reduce|gather|to_?all)|reduce_?scatter"),
    ("communication", r"deep_ep|‹int(er|ra)node›|notify_dispatch|cached_notify|‹(ep|moea2a)(dispatch|combine)"),
    ("copy", r"^memcpy|^memset|__amd_rocclr_(copy|fill)"),
    ("layout", r"nchwtonhwc|nhwctonchw|nhwcaddpadding|tensortransform|converttensor"),
    ("layout", r"batched_transpose|transpose_?\w*kernel|::transpose<"),
    ("optimizer", r"(‹|fused)(adam|sgd|lamb›)|adagrad|rmsprop|fusedoptimizer"),
    ("rotary", r"rotary|‹rope›"),
    ("kv_cache", r"(reshape|concat)_and_cache|store_(kv_?)?cache|appendpagedkv|set_(mla_)?kv_buffer|kv_cache_update"),
    ("sampling", r"samplingfrom|renormprob|topkmasklogits|topk_topp|(gumbel|rejection_\w+)_sample|multinomial"),
    ("routing", r"routing|topk_?(gating|softmax)|grouped_topk|^_topk_forward|bitmatrix|_expert_tokens|expandinputrows"),
    ("routing", r"moe_?(align|sum|sorting|fused_gate|(un)?permute)|moe::.*finalizekernel|_finalize_matmul_scatter"),
    ("attention", r"flash(?!infer)|fmha|attention|attn|sdpa|‹mha›|‹mla›|(batch|single)(prefill|decode)"),
    ("attention", r"‹pa_decode|mergestates?|^reduce_segments|^_fwd_(grouped_)?kernel_stage\d"),
    ("loss", r"nll_?loss|cross_?entropy|‹mse_|_loss|kl_div"),
    ("softmax", r"soft_?max"),
    ("norm", r"(layer|batch|group|instance|rms|weight)_?norm|‹bn_(fw|bw)|rowwisemoments|gammabeta|‹rms_"),
    ("convolution", r"conv(?!er)|fprop|dgrad|wgrad|winograd|scudnn|im2col|col2im|igemm_(fwd|bwd|wrw)"),
    ("matmul", r"(?<!fb)gemm|gemv|nvjet|^cijk_|mat_?mul|mul_mat|splitkreduce|wvsplitk|xmma|cutlass(?!::\w+_t›)"),
    ("matmul", r"‹(b?add)?b?mm›|\blinear\b|marlin|machete|fused_moe|‹fmoe|dot_kernel"),
    ("pooling", r"pool(ing|[123]d|_)|(max|avg)_?pool"),
    ("indexing", r"embedding|index|gather|scatter|sort|topk|radix|unique|nonzero|_cache|masked_select"),
    ("layout", r"direct_copy|_copy_kernel|catarray|transpose|permute|aten::(copy_|cat|clone|contiguous)$"),
    ("reduction", r"reduce|reduction|cumsum|scan|argmax|lpnorm|aten::(sum|mean|a?max|a?min|var|std|norm|prod)$"),
    ("elementwise", r"elementwise|pointwise|multi_tensor_apply|dropout|gelu|silu|relu|act_and_mul|swiglu"),
    ("elementwise", r"fill|quant|upsample|axpy|loop_\w*fusion"),
]
_COMPILED = [(kind, re.compile(text.replace("‹", "(?<![a-z])").replace("›", "(?![a-z])"))) for kind, text in _PATTERNS]
_INDUCTOR = re.compile(r"triton_(poi|red|per|for)_|triton_+\d")
_PLAIN_LOOP = re.compile(r"(void )?at::native::\w*elementwise_kernel")


@lru_cache(maxsize=1 << 16)
def kernel_kind(kernel: str, operator: str = "") -> str:
    name = kernel.lower()
    if generated := _INDUCTOR.match(name):
        # Inductor names a kernel after every operator nearby, the matrix multiply before it too.
        if generated[1] not in ("red", "per"):
            return "elementwise"
        return _match(name, among=("loss", "softmax", "norm")) or "reduction"
    if _PLAIN_LOOP.match(name):
        return _match(name, among=("loss", "indexing", "layout")) or "elementwise"
    kind = _match(name)
    if kind == "matmul" and _match(operator.lower()) == "convolution":
        return "convolution"
    return kind or _match(operator.lower()) or ("elementwise" if is_pointwise(operator or kernel) else "other")


def _match(text: str, among: tuple[str, ...] = tuple(KINDS)) -> str | None:
    return next((kind for kind, pattern in _COMPILED if kind in among and pattern.search(text)), None)
