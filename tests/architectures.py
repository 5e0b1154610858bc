"""A tiny random model of each causal architecture in transformers, shrunk from its defaults."""

import re

import tiny
import torch
from transformers import CONFIG_MAPPING, AutoModelForCausalLM
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

NAMES = sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
LAYERS, WIDTH, INNER, HEADS, CONTEXT = 2, 32, 48, 2, 128
MOST_PARAMETERS = 20_000_000
DEPTH = r"(num_|n_)?(hidden_|decoder_|encoder_)?(layers?|blocks)|depth"
# The first pattern that fits a whole-number setting gives its value.
SIZES = {
    r".*vocab_size.*|.*_vocab": tiny.VOCAB,
    DEPTH: LAYERS,
    r"hidden_size|d_model|n_embd|emb_dim|embed_dim|embedding_(size|dim)|lru_width": WIDTH,
    r"word_embed_proj_dim|attention_hidden_size|d_embed|(in|out)put_embedding_size": WIDTH,
    r"adapter_(in|out)(put)?_(dim|size)|hidden_size_global": WIDTH,
    r"(.*_)?(num|n)_(.*_)?heads?|.*attention_heads|n_head_kv": HEADS,
    r"qk_(rope|nope)_head_dim|rotary_dim": WIDTH // HEADS // 2,
    r"(.*_)?(head_dim|head_size|d_head)|kv_channels|dim_head": WIDTH // HEADS,
    r".*(intermediate|ffn|ffn_hidden)_(size|dim).*|n_inner|d_ff|dff|d_inner|dim_ff": INNER,
    r".*_rank|hidden_size_per_layer_input|.*state_size|.*d_state|.*chunk_size": 8,
    r".*experts_per_tok.*|moe_top_?k|moe_k|top_k_experts": 2,
    r"(moe_)?(num|n)_(local_|routed_|zero_)?experts|zero_expert_num": 4,
    r"n_groups?|num_expert_group|topk_group|mamba_n_?groups|first_k_dense_replace": 1,
    r"max_position_embeddings|n_positions|max_seq_len|context_length": CONTEXT,
    r"bos_token_id": 0,
    r"(eos|pad)_token_id": 1,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
}
LATENT = {"head_dim": 8, "qk_head_dim": 16}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16}
HYBRID = {"attention_hidden_size": 64, "attention_head_dim": 32, "num_hidden_layers": 3}
HYBRID |= {"layers_block_type": ["linear_attention", "hybrid", "hybrid"], "n_mamba_heads": 4}
ROPE = {"rope_type": "default", "rope_theta": 1e4}
# Those whose sizes depend on each other, or whose defaults leave one out.
SETTINGS = {
    **dict.fromkeys(("axk1", "deepseek_v3", "longcat_flash", "youtu"), LATENT),
    **{name: {"head_dim": 16} for name in ("hunyuan_v1_dense", "hunyuan_v1_moe", "ministral")},
    "bamba": MAMBA | {"attn_layer_indices": [1]},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 64},
    "granitemoehybrid": MAMBA | {"layer_types": ["linear_attention", "full_attention"]},
    "mamba2": {"num_heads": 4},
    "zamba": HYBRID,
    "zamba2": HYBRID | {"mamba_headdim": 16, "hybrid_layer_ids": [1, 2]},
    "cohere_compass_text": {"rope_parameters": {"full_attention": ROPE}},
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "dory": {"num_hidden_layers": 6, "layer_types": ["full_attention", "mlp"] * 3}
    | dict.fromkeys(("n_input_layers", "n_recurrent_layers", "n_output_layers"), 2),
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kolibri1_1": {"index_layers": [1], "kv_source_layers": [0, 1], "mlp_only_layers": [0]}
    | {"index_num_heads": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "mimo_v2_flash": {"head_dim": 24, "num_key_value_heads": 1},
    "nemotron": {"num_key_value_heads": 2},
    "qwen4_exp_text": {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 16}
    | {"indexer_budget": 64, "indexer_compress_ratio": 4},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local", "local"]},
    "xmod": {"default_language": "en_XX"},
    "zaya": {"num_experts_per_tok": 1},
}
# They need another library, another model's states, or sound.
UNBUILT = ("gemma3n", "gemma4_assistant", "gemma4_unified_assistant", "musicgen", "musicgen_melody")
# The checks of plain_loop.py that refuse it.
REFUSED = {
    **{name: ["scores"] for name in ("cpmant", "prophetnet", "reformer", "xlm", "xlnet")},
    **{name: ["states"] for name in ("blt", "hrm_text", "inkling2_loop_text", "inkling2_text")},
}


def shrunk(settings):
    depth = next((v for k, v in settings.items() if re.fullmatch(DEPTH, k) and type(v) is int), 0)
    small = {}
    for key, value in settings.items():
        size = next((n for pattern, n in SIZES.items() if re.fullmatch(pattern, key)), None)
        if key == "per_layer_config":
            value = {"1": shrunk(next(iter(value.values())))} if value else value
        elif isinstance(value, dict) and key.endswith("config"):
            value = shrunk(value)
        elif isinstance(value, list) and len(value) == depth:  # one of each kind of layer
            other = next((one for one in value if one != value[0]), value[0])
            value = [value[0], other] if size is None else [size] * LAYERS
        elif size is not None and (type(value) is int or key == "eos_token_id"):
            value = size
        elif key in ("initializer_range", "init_std"):
            value = 0.2
        small[key] = True if key == "is_decoder" else value
    return small


def model(name, **options):
    """Raises whatever transformers does, if these sizes do not suit the architecture."""
    kind = CONFIG_MAPPING[name]
    settings = shrunk(kind().to_dict()) | SETTINGS.get(name, {}) | options
    if "text_config" in settings:
        settings["text_config"] |= SETTINGS.get(f"{name}_text", {})
    config = kind.from_dict(settings)
    with torch.device("meta"):
        if (size := AutoModelForCausalLM.from_config(config).num_parameters()) > MOST_PARAMETERS:
            raise ValueError(f"it still has {size:,} parameters")
    torch.manual_seed(0)
    built = AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    tiny.nudged(built, 0.05)  # so that no gate, bias or padding row is left at 0
    with torch.no_grad():
        if not built(input_ids=torch.arange(2, 12)[None], use_cache=False).logits.isfinite().all():
            raise ValueError("its logits are not finite")
    return built
