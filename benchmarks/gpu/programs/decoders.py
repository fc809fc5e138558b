"""Decoders under Hugging Face's `generate`. The variant `first_token` times the prefill alone."""

import torch
import transformers as hf

from programs.registry import Fixes, StepDone, program

VARIANTS = "dynamic_cache unfused_elementwise first_token"


def generate(
    config: hf.PretrainedConfig, batch: tuple[int, int], tokens: int, fixes: Fixes, step_done: StepDone, **options
) -> None:
    with torch.device("cuda"):
        model = hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    if "unfused_elementwise" in fixes:
        model.forward = torch.compile(model.forward, dynamic=True)
    ids = torch.randint(1, 30000, batch, device="cuda")
    tokens = 1 if "first_token" in fixes else tokens
    options |= {"cache_implementation": "static"} if "dynamic_cache" in fixes else {}
    options |= {"max_new_tokens": tokens, "min_new_tokens": tokens, "pad_token_id": 0}
    while True:
        model.generate(ids, attention_mask=torch.ones_like(ids), **options)
        step_done()


@program(VARIANTS)
def llama_decoder(fixes: Fixes, step_done: StepDone) -> None:
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8}
    generate(hf.LlamaConfig(num_hidden_layers=6, vocab_size=128256, **sizes), (8, 768), 12, fixes, step_done)


@program(VARIANTS)
def qwen_decoder(fixes: Fixes, step_done: StepDone) -> None:
    sizes = {"hidden_size": 896, "intermediate_size": 4864, "num_attention_heads": 14, "num_key_value_heads": 2}
    sampling = {"do_sample": True, "top_p": 0.9, "top_k": 50, "temperature": 0.7}
    generate(hf.Qwen2Config(num_hidden_layers=8, **sizes), (1, 200), 16, fixes, step_done, **sampling)


@program(VARIANTS)
def opt_decoder(fixes: Fixes, step_done: StepDone) -> None:
    sizes = {"hidden_size": 2048, "word_embed_proj_dim": 2048, "ffn_dim": 8192, "num_attention_heads": 32}
    generate(hf.OPTConfig(num_hidden_layers=6, **sizes), (32, 512), 12, fixes, step_done)


@program(VARIANTS)
def phi_decoder(fixes: Fixes, step_done: StepDone) -> None:
    generate(hf.Phi3Config(num_hidden_layers=6), (4, 1024), 16, fixes, step_done)


@program(VARIANTS)
def neox_decoder(fixes: Fixes, step_done: StepDone) -> None:
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
    generate(hf.GPTNeoXConfig(num_hidden_layers=14, **sizes), (2, 96), 14, fixes, step_done)


@program(VARIANTS)
def olmo_decoder(fixes: Fixes, step_done: StepDone) -> None:
    generate(hf.Olmo2Config(num_hidden_layers=5), (16, 256), 12, fixes, step_done)
