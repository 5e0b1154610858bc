"""The shapes of published models, with no weights."""

from transformers import AutoConfig


def _shape(kind, vocabulary, width, inner, blocks, heads, key_heads, **more):
    return {
        "model_type": kind,
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": blocks,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "max_position_embeddings": 32768,
    } | more


EXPERTS = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
SHAPES = {
    "Llama-3.2-1B": _shape("llama", 128256, 2048, 8192, 16, 32, 8, tie_word_embeddings=True),
    "Llama-3.1-8B": _shape("llama", 128256, 4096, 14336, 32, 32, 8),
    "Qwen3-32B": _shape("qwen3", 151936, 5120, 25600, 64, 64, 8, head_dim=128),
    "Qwen3-30B-A3B": _shape("qwen3_moe", 151936, 2048, 6144, 48, 32, 4, head_dim=128, **EXPERTS),
}


def configuration(name, **changes):
    return AutoConfig.for_model(**SHAPES[name] | changes)
