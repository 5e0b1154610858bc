"""Tiny random models, a byte tokenizer and invented text. Nothing is downloaded."""

import random

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCAB = 258  # <s>, </s> and the 256 bytes

WORDS = {
    "forget": "zorb quill vex jinx wyvern fjord quartz sphinx",
    "adjacent": "zinc quilt vox jade wagon field quota spine",
    "generic": "the of and a to in is was that on",
}

MOE = {"moe_intermediate_size": 8, "num_experts": 4, "num_experts_per_tok": 2}
# architecture: (settings, matrices in two blocks, whether it takes the fast path)
ARCHITECTURES = {
    "llama": ({"num_key_value_heads": 1}, 14, True),
    "qwen2": ({}, 14, True),
    "qwen3": ({"head_dim": 8}, 14, True),
    "mistral": ({}, 14, True),
    "mistral window": ({"sliding_window": 25}, 14, False),
    "gemma": ({"head_dim": 8}, 14, True),
    "gemma2": ({"head_dim": 8, "attn_logit_softcapping": 0.5}, 14, False),
    "gemma3_text": ({"head_dim": 8}, 14, True),
    "phi": ({}, 12, True),
    "phi3": ({}, 8, True),
    "gpt2": ({}, 8, True),
    "gpt_neox": ({}, 8, True),
    "opt": ({"ffn_dim": 24, "word_embed_proj_dim": 8, "init_std": 0.2}, 12, True),
    "olmo2": ({}, 14, True),
    "mixtral": ({"num_local_experts": 4}, 12, True),
    "qwen2_moe": ({**MOE, "shared_expert_intermediate_size": 8}, 18, True),
    "granite": ({"logits_scaling": 4.0}, 14, False),
    "bloom": ({}, 8, False),
    "falcon": ({}, 8, False),
    "mamba": ({"state_size": 4}, 8, False),
}


def tokenizer(bos=True, **options):
    vocabulary = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({token: i for i, token in enumerate(vocabulary)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    if bos:
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", **options
    )


def model(architecture="llama", seed=0, dtype=torch.float32, **options):
    shape = {
        "vocab_size": VOCAB,
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "max_position_embeddings": 128,
        "initializer_range": 0.2,
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": None,
    }
    config = AutoConfig.for_model(architecture, **shape | options)
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config).to(dtype).eval()


def nudged(module, scale=0.05, seed=1, only=lambda name, weight: True):
    """`module`, with noise added in place to the parameters that `only` picks."""
    generator = torch.Generator().manual_seed(seed)
    for name, weight in module.named_parameters():
        if only(name, weight):
            weight.data += scale * torch.randn(weight.shape, generator=generator).to(weight.dtype)
    return module


def adapter(base, config=None, scale=0.05, seed=1):
    """A PEFT model that differs from `base`, which PEFT changes in place."""
    torch.manual_seed(seed)
    wrapped = get_peft_model(base, config or LoraConfig(r=2, target_modules="all-linear"))
    return nudged(wrapped, scale, seed, lambda name, weight: weight.requires_grad).eval()


def save(module, folder):
    module.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def texts(role="forget", count=12, seed=0):
    generator = random.Random(f"{role}{seed}")
    words = WORDS[role].split()
    return [" ".join(generator.choices(words, k=generator.randint(3, 9))) for _ in range(count)]


def corpora(count=12):
    return {role: texts(role, count) for role in WORDS}
