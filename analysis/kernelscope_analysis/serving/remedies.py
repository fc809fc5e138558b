"""List each engine's settings, by the topic that they remedy. docs/serving.md says which were ever measured."""

from typing import NamedTuple, TypedDict

from kernelscope_analysis.platforms import Vendor


class Texts(TypedDict):
    fix: str
    advice: str
    code: str


class Remedy(NamedTuple):
    fix: str
    advice: str  # with the versions that it holds for
    code: str  # `{tokens}` stands for a number that the finding works out
    vendor: Vendor | None = None  # whose GPUs alone it works on

    def with_tokens(self, tokens: int | None) -> "Remedy":
        return self._replace(code=self.code.replace("{tokens}", str(tokens or "LARGEST_STEP")))

    def texts(self) -> Texts:
        return {"fix": self.fix, "advice": self.advice, "code": self.code}


VLLM = {
    "graphs_off": Remedy(
        "CUDA graphs",
        "Start vLLM without `--enforce-eager`, and without `-O0`. Its default then captures whole decode steps, and "
        "all of a prefill but its attention (vLLM 0.11 or later). A step must also fit the largest captured size.",
        "# Leave out --enforce-eager, or enforce_eager=True.\nvllm serve MODEL",
    ),
    "graphs_too_small": Remedy(
        "CUDA graphs for larger steps",
        "A step with more tokens than the largest captured size runs without graphs. That size is at most 512 by "
        "default, or 1,024 on data-centre Blackwell GPUs. Raise it (vLLM 0.11.1 or later), and leave out "
        "`--enforce-eager`. Capturing more takes longer at start-up, and takes memory from the KV cache.",
        "# Without --enforce-eager:\nvllm serve MODEL --max-cudagraph-capture-size {tokens}",
    ),
    "piecewise_decode": Remedy(
        "One CUDA graph for the whole decode step",
        "Capture attention too. This is the default from vLLM 0.11, where the attention backend supports it.",
        """vllm serve MODEL --compilation-config '{"cudagraph_mode": "FULL_AND_PIECEWISE"}'""",
    ),
    "host_sync": Remedy(
        "Async scheduling",
        "vLLM then prepares the next step while this one runs (0.10 or later). Current releases do so by default, "
        "unless `--no-async-scheduling` or a feature that cannot work with it turns it off.",
        "vllm serve MODEL --async-scheduling",
    ),
    "slow_sampler": Remedy(
        "FlashInfer's sampler",
        "It applies top-k and top-p without sorting the vocabulary. Current releases use it by default where "
        "FlashInfer is installed; older ones need this variable. A request with its own seed is still sorted.",
        "pip install flashinfer-python\nVLLM_USE_FLASHINFER_SAMPLER=1 vllm serve MODEL",
        "nvidia",
    ),
    "exposed_communication": Remedy(
        "All-reduce fused with the norm",
        "Leave out `--disable-custom-all-reduce`, and fuse each all-reduce with the norm after it (vLLM 0.12 or "
        "later, with FlashInfer, on Hopper or Blackwell GPUs that NVLink joins).",
        """vllm serve MODEL --compilation-config '{"pass_config": {"fuse_allreduce_rms": true}}'""",
        "nvidia",
    ),
    "prefill_stalls": Remedy(
        "Smaller prefill chunks",
        "Lower the tokens that a step may hold (vLLM 0.8 or later, where prefills are chunked by default). Long "
        "prompts then take more steps, so their first token comes later. Keep it no lower than `--max-num-seqs`.",
        "vllm serve MODEL --max-num-batched-tokens {tokens}",
    ),
    "weight_precision": Remedy(
        "FP8 weights",
        "vLLM quantizes a 16-bit checkpoint as it loads it (0.8 or later). Check the model's accuracy afterwards.",
        "vllm serve MODEL --quantization fp8",
    ),
    "kv_cache_precision": Remedy(
        "An FP8 KV cache",
        "This also doubles the tokens that the cache holds (vLLM 0.8 or later, where the attention backend supports "
        "it). Check the model's accuracy afterwards.",
        "vllm serve MODEL --kv-cache-dtype fp8",
    ),
}
VLLM["prefill_graphs"] = VLLM["graphs_too_small"]

_SGLANG = "python -m sglang.launch_server --model-path MODEL"
SGLANG = {
    "graphs_off": Remedy(
        "CUDA graphs",
        "Start SGLang without `--disable-decode-cuda-graph`, which is `--disable-cuda-graph` up to 0.5.13. A step "
        "must also fit the largest captured batch.",
        f"# Leave out --disable-decode-cuda-graph, or --disable-cuda-graph.\n{_SGLANG}",
    ),
    "graphs_too_small": Remedy(
        "CUDA graphs for larger batches",
        "A decode step with more requests than the largest captured batch runs without a graph. Up to SGLang 0.5.13 "
        "the setting is `--cuda-graph-max-bs`. Capturing more takes memory from the KV cache.",
        f"{_SGLANG} --cuda-graph-max-bs-decode {{tokens}}",
    ),
    "prefill_graphs": Remedy(
        "CUDA graphs for prefills",
        "From 0.5.10, SGLang captures all of a prefill but its attention by default. Leave out "
        "`--disable-piecewise-cuda-graph`, or after 0.5.13 do not disable `--cuda-graph-backend-prefill`. From 0.5.4 "
        "to 0.5.9, pass `--enable-piecewise-cuda-graph`.",
        f"pip install --upgrade sglang\n{_SGLANG}",
        "nvidia",
    ),
    "host_sync": Remedy(
        "The overlap scheduler",
        "SGLang then prepares the next step while this one runs. It is the default from 0.4.0. The start-up log says "
        "if another feature has turned it off.",
        f"# Leave out --disable-overlap-schedule.\n{_SGLANG}",
    ),
    "slow_sampler": Remedy(
        "FlashInfer's sampler",
        "It applies top-k and top-p without sorting the vocabulary (SGLang 0.4.0 or later).",
        f"{_SGLANG} --sampling-backend flashinfer",
        "nvidia",
    ),
    "exposed_communication": Remedy(
        "All-reduce fused with the norm",
        "Leave out `--disable-custom-all-reduce`, and fuse each all-reduce with the norm after it. Up to SGLang 0.5.13 "
        "the setting is `--enable-flashinfer-allreduce-fusion`, which 1.0 refuses.",
        f"{_SGLANG} --flashinfer-allreduce-fusion-backend auto",
        "nvidia",
    ),
    "prefill_stalls": Remedy(
        "Smaller prefill chunks, mixed with decodes",
        "Chunk the prompts, and let the running requests decode in the same steps (SGLang 0.4.0 or later). Long "
        "prompts then take more steps, so their first token comes later.",
        f"{_SGLANG} --chunked-prefill-size {{tokens}} --enable-mixed-chunk",
    ),
    "weight_precision": Remedy(
        "FP8 weights",
        "SGLang quantizes a 16-bit checkpoint as it loads it (0.4.0 or later). Check the model's accuracy afterwards.",
        f"{_SGLANG} --quantization fp8",
    ),
    "kv_cache_precision": Remedy(
        "An FP8 KV cache",
        "This also doubles the tokens that the cache holds (SGLang 0.4.2 or later, where the attention backend "
        "supports it). Check the model's accuracy afterwards.",
        f"{_SGLANG} --kv-cache-dtype fp8_e4m3",
    ),
}

_OPTIONS = "# In the YAML file of trtllm-serve's --extra_llm_api_options:\n"
_TENSORRT_GRAPHS = Remedy(
    "CUDA graphs",
    "Capture decode steps up to this batch, and pad a batch to the next captured size (TensorRT-LLM 1.0 or later).",
    f"{_OPTIONS}cuda_graph_config:\n  max_batch_size: {{tokens}}\n  enable_padding: true",
)
TENSORRT_LLM = {
    "graphs_off": _TENSORRT_GRAPHS,
    "graphs_too_small": _TENSORRT_GRAPHS,
    "host_sync": Remedy(
        "The overlap scheduler",
        "TensorRT-LLM then prepares the next step while this one runs. It is the default from 1.0.",
        f"{_OPTIONS}disable_overlap_scheduler: false",
    ),
    "exposed_communication": Remedy(
        "A low-latency all-reduce",
        "Let TensorRT-LLM choose its own all-reduce, fused with the norm after it, in place of NCCL (1.0 or later).",
        f"{_OPTIONS}allreduce_strategy: AUTO",
    ),
    "prefill_stalls": Remedy(
        "Smaller prefill chunks",
        "Chunk the prompts, and lower the tokens that a step may hold (TensorRT-LLM 1.0 or later). Long prompts then "
        "take more steps, so their first token comes later.",
        f"{_OPTIONS}enable_chunked_prefill: true\nmax_num_tokens: {{tokens}}",
    ),
    "weight_precision": Remedy(
        "FP8 weights",
        "TensorRT-LLM takes the precision from the checkpoint (1.0 or later), so serve one that is quantized to FP8. "
        "Check the model's accuracy afterwards.",
        "trtllm-serve FP8_CHECKPOINT",
    ),
    "kv_cache_precision": Remedy(
        "An FP8 KV cache",
        "This also doubles the tokens that the cache holds (TensorRT-LLM 1.0 or later). Check the model's accuracy "
        "afterwards.",
        f"{_OPTIONS}kv_cache_config:\n  dtype: fp8",
    ),
}

_LOAD = "model = AutoModelForCausalLM.from_pretrained(name, "
GENERATE = {
    "dynamic_cache": Remedy(
        "A static KV cache with a compiled decode step",
        "With a cache of fixed length, `generate` compiles the decode step and replays it as one CUDA graph "
        "(Transformers 4.47 or later). The first call compiles, and so does each new batch size or longer cache.",
        'output = model.generate(**inputs, cache_implementation="static")',
    ),
    "unfused_elementwise": Remedy(
        "Compiling the forward pass",
        "Compile `forward`, since `generate` does not call a model that `torch.compile` wraps (Transformers 4.47 or "
        "later). With a static KV cache, `generate` compiles the decode step by itself, and the prefill not.",
        "model.forward = torch.compile(model.forward, dynamic=True)",
    ),
    "unfused_attention": Remedy(
        "Fused attention",
        "Load the model with PyTorch's fused attention, if its class supports that (Transformers 4.47 or later).",
        f'{_LOAD}attn_implementation="sdpa")',
    ),
    "expert_loop": Remedy(
        "Grouped GEMMs",
        "Run all experts in one grouped GEMM (Transformers 5.0 or later, in BF16).",
        f'{_LOAD}experts_implementation="grouped_mm")',
    ),
    "mixed_precision": Remedy(
        "BF16 weights",
        "Load the model in 16 bits. Before Transformers 4.56 the argument is `torch_dtype`.",
        f"{_LOAD}dtype=torch.bfloat16)",
    ),
}
