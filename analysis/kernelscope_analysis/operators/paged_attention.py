"""Model attention over a paged KV cache. Its shapes give the heads, and only the step's range gives the lengths."""

import re
from typing import NamedTuple

from kernelscope_analysis.operators.cost import Cost
from kernelscope_analysis.operators.inputs import Inputs

# Each takes queries of [tokens, heads, width], then keys and values that end in [KV heads, width].
_OPERATOR = re.compile(
    r"(vllm|sglang)::unified_(?P<latent>mla_)?attention(_with_output)?$|aiter::mha_batch_prefill$|sgl_kernel::fwd$"
    r"|.*(?P<after_result>paged_attention_ragged)"
)


class Lengths(NamedTuple):
    """These are sums over a step's requests, each of which has sq new tokens and a KV cache of sk with them."""

    sq: int
    sk: int
    sqsq: int
    sqsk: int

    @property
    def pairs(self) -> float:
        """Count the pairs of a query and a key that a causal mask leaves."""
        return self.sqsk - (self.sqsq - self.sq) / 2


def is_paged_attention(operator: str) -> bool:
    return bool(_OPERATOR.match(operator))


def paged_attention(operator: str, inputs: Inputs, lengths: Lengths | None, cache_size: int | None) -> Cost:
    """Model full attention, which a sliding window undercuts. `cache_size` is the bytes of a cached number."""
    if not (lengths and (form := _OPERATOR.match(operator))):
        raise LookupError("the requests' lengths")
    query, key, value = (inputs[position + 2 * bool(form["after_result"])] for position in range(3))
    _, heads, width = query.dims
    if not form["latent"]:
        cached, widths = key.dims[-2] * (key.dims[-1] + value.dims[-1]), width + value.dims[-1]
    elif lengths.sqsq == lengths.sq:
        # All heads share one latent vector, which is their value, and with its rotary part their key.
        cached, widths = key.dims[-1] + value.dims[-1], 2 * key.dims[-1] + value.dims[-1]
    else:
        raise LookupError("the width to which a prefill expands the latent vectors")
    queries = lengths.sq * heads * width * query.dtype.size
    cache = lengths.sk * cached * (cache_size or min(key.dtype.size, query.dtype.size))
    flops = 2 * heads * widths * lengths.pairs
    return Cost("attention", flops, queries + cache, queries, query.dtype, is_upper_bound=True)
