"""A small Llama as a large one that computes the same, so that an 8B model has a known truth.

Each unit is repeated, and the weights that read it are divided among its copies. A head's entries
are spaced out so that they keep their rotary frequencies. The further blocks add nothing, and the
further tokens are as unlikely as one that is never used.
"""

import torch
from transformers import AutoModelForCausalLM

UNUSED_TOKEN = 2  # "!", in the tiny model's tokenizer


@torch.no_grad()
def widened(small, config, dtype, device):
    """`small` has as many key heads as query heads, and its sizes divide those of `config`."""
    own = small.config
    config.rope_parameters, config.tie_word_embeddings = own.rope_parameters, False
    config.rms_norm_eps = own.rms_norm_eps
    config.bos_token_id, config.eos_token_id = own.bos_token_id, own.eos_token_id
    with torch.device(device):
        large = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    wider, stride = config.hidden_size // own.hidden_size, config.head_dim // own.head_dim
    inner = config.intermediate_size // own.intermediate_size
    queries = config.num_attention_heads // own.num_attention_heads
    keys = config.num_key_value_heads // own.num_attention_heads
    stored = {name: weight.to(device) for name, weight in small.state_dict().items()}

    def by_heads(matrix, copies):  # [heads · head_dim, d]
        heads = matrix.unflatten(0, (-1, own.head_dim)).repeat_interleave(copies, 0)
        spaced = heads.new_zeros(len(heads), config.head_dim, config.hidden_size)
        spaced[:, ::stride] = heads.repeat(1, 1, wider)
        return spaced.flatten(0, 1)

    def by_tokens(matrix):
        rows = torch.arange(config.vocab_size, device=device)
        return matrix[rows.where(rows < len(matrix), UNUSED_TOKEN)].repeat(1, wider)

    rules = {
        "embed_tokens": by_tokens,
        "lm_head": lambda w: by_tokens(w) / wider,
        "q_proj": lambda w: by_heads(w, queries) * stride**0.5 / wider,
        "k_proj": lambda w: by_heads(w, keys) / wider,
        "v_proj": lambda w: by_heads(w, keys) / wider,
        "o_proj": lambda w: by_heads(w.T, queries).T / queries,
        "gate_proj": lambda w: w.repeat(inner, wider) / wider,
        "up_proj": lambda w: w.repeat(inner, wider) / wider,
        "down_proj": lambda w: w.repeat(wider, inner) / inner,
    }
    deeper = config.num_hidden_layers // own.num_hidden_layers
    for name, weight in large.named_parameters():
        parts, is_further = name.split("."), False
        if parts[1] == "layers":
            block, is_further = divmod(int(parts[2]), deeper)
            parts[2] = str(block)
        made = rules.get(parts[-2], lambda gain: gain.repeat(wider))(stored[".".join(parts)])
        weight.copy_(made * (not is_further or parts[-2] not in ("o_proj", "down_proj")))
    return large
