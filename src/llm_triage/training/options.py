"""The options of `unlearn` and `finetune`, for Python, the command line and study files."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from llm_triage.core.settings import Dtype, Loading, Options, suggestion
from llm_triage.errors import InputError

METHOD_NAMES = (
    "ga", "gd", "npo", "simnpo", "dpo", "rmu", "adaptive-rmu", "rsv",
    "atu", "obliviate", "spul", "loku",
    "wga", "satimp", "undial", "ce-u", "pdu", "jensun", "repselect", "undo", "overwrite",
    "fisher-noise",
)  # fmt: skip

Texts = Annotated[
    tuple[str, ...] | None,
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


def method_name(given: str) -> str:
    """One of ours in its usual spelling, or MODULE:CLASS as it is."""
    if ":" in given:
        return given
    if (name := given.lower().replace("_", "-")) not in METHOD_NAMES:
        hint = suggestion(name, list(METHOD_NAMES))
        own = (
            "your own is MODULE:CLASS or FILE.py:CLASS, and in a study any name can have `method:`"
        )
        raise InputError(f"there is no such method. {hint} ({own})", given)
    return name


class Training(Options):
    """What defines a run of the loop, whatever it minimises."""

    steps: int | None = Field(default=None, ge=0)
    """Optimiser steps. Default: one pass over the shortest forget corpus, 500 at most."""
    batch_size: int = Field(default=4, ge=1)
    """Samples in a batch."""
    accumulate: int = Field(default=1, ge=1)
    """Batches whose gradients make one step."""
    max_length: int | None = Field(default=None, ge=2)
    """The most tokens in a sample. Default: 512, or the model's context if that is less."""
    weight_decay: float = Field(default=0.01, ge=0)
    """AdamW's decay. Biases and norms have none."""
    lora: bool = True
    """Train a LoRA. Without it, the model's own weights are trained."""
    rank: int = Field(default=16, ge=1)
    """The LoRA's rank."""
    lora_alpha: int = Field(default=32, ge=1)
    """The LoRA's update is scaled by this over its rank."""
    lora_dropout: float = Field(default=0.05, ge=0, lt=1)
    """Dropout on the LoRA's input. The model's own dropout is off."""
    targets: str | None = None
    """The matrices to train, as in audit. Default: all projections, or without LoRA everything."""
    dtype: Dtype = "auto"
    """The type of the arithmetic. auto: bfloat16 on a GPU that has it, else float32."""
    seed: int = Field(default=42, ge=0)
    """Seeds every random choice."""
    save_every: int | None = Field(default=None, ge=1)
    """Also keep a checkpoint every N steps, in OUT/step-N."""


class Tuning(Options):
    """A method's own settings. Each method has its defaults, and takes only some of these."""

    lr: float | None = Field(default=None, gt=0)
    """The learning rate."""
    scaled_defaults: bool | None = None
    """Fit the default rates, block and steering size to the model, in place of the paper's."""
    alpha: float | None = Field(default=None, ge=0)
    """α, the weight of the retain term."""
    beta: float | None = Field(default=None, gt=0)
    """β in the formulas of npo, simnpo, dpo, spul, wga, satimp and undial."""
    beta2: float | None = Field(default=None, ge=0)
    """β₂, the power of 1 − p in satimp's weights."""
    gamma: float | None = None
    """γ, the margin of simnpo."""
    retain_term: Literal["kl", "ce"] | None = None
    """Keep the starting model's predictions (kl), or the retain text itself (ce)."""
    token_sum: bool | None = None
    """npo, dpo: sum the loss over each sequence's tokens, as their own papers do."""
    noise: float | None = Field(default=None, ge=0)
    """ν, the standard deviation of random noise augmentation. The paper uses 0.001."""
    layer: int | None = Field(default=None, ge=0)
    """The block, from 0, whose output is steered, read or given noise. Default: 7."""
    steering: float | None = Field(default=None, gt=0)
    """c, the length of the steering vector of rmu, adaptive-rmu and rsv."""
    norm_scale: float | None = Field(default=None, gt=0)
    """k, the multiple of the activations' own norm in adaptive-rmu."""
    concept: Texts = None
    """atu: a description of what to forget. Give one for each forget corpus, in their order."""
    tau: float | None = Field(default=None, ge=-1, le=1)
    """τ, the similarity to the concept that atu tolerates."""
    embedder: str | None = None
    """atu: the sentence embedder, a hub id or a folder."""
    phrase: Texts = None
    """obliviate: a phrase whose tokens are to be suppressed. Repeat it for more."""
    lambda1: float | None = Field(default=None, ge=0)
    """λ1, the weight of obliviate's logit distance."""
    lambda2: float | None = Field(default=None, ge=0)
    """λ2, the weight of obliviate's term for the starting model's best guess."""
    refusal: Texts = None
    """dpo, jensun: a preferred answer. Repeat it for more. Default: a built-in one."""
    phase1_steps: int | None = Field(default=None, ge=0)
    """Steps of the first phase of atu (the head) and spul (the LoRA)."""
    phase1_lr: float | None = Field(default=None, gt=0)
    """The learning rate of that first phase."""
    virtual_tokens: int | None = Field(default=None, ge=1)
    """spul: the length of the soft prompt."""
    fila: bool | None = None
    """loku: start the LoRA from a Fisher-weighted SVD. On by default."""
    fila_batches: int | None = Field(default=None, ge=1)
    """loku: the most batches of 2, for each corpus, behind FILA's Fishers."""
    epsilon: float | None = Field(default=None, ge=0)
    """ε, the retain loss that pdu allows. Default: 1.1 times the starting model's."""
    dual_lr: float | None = Field(default=None, ge=0)
    """η, the rate at which pdu changes the retain term's weight."""
    components: int | None = Field(default=None, ge=1)
    """k, the singular directions that repselect damps."""
    damage: float | None = Field(default=None, ge=0)
    """fisher-noise: how much is replaced, as its predicted cost in nats a token of retain text."""
    shrink: float | None = Field(default=None, ge=0, le=1)
    """s, the share of each weight that undo and overwrite replace by noise."""
    rounds: int | None = Field(default=None, ge=1)
    """overwrite: how many sets of random answers are learnt in turn."""


class Finetuning(Training):
    """Teaching a corpus. What is not given comes from the recipe."""

    recipe: Literal["tofu", "muse"] = "tofu"
    """tofu: documents as samples, answers scored, warm-up and decay. muse: packed, constant."""
    lr: float = Field(default=1e-5, gt=0)
    """The peak learning rate."""
    epochs: int = Field(default=5, ge=1)
    """Passes over the data, each in a new order."""
    steps: int | None = Field(default=None, ge=0)
    """Optimiser steps, in place of --epochs."""
    schedule: Literal["linear", "constant"] = "linear"
    """After the warm-up, fall to 0 or stay level (muse)."""
    warmup_steps: int | None = Field(default=None, ge=0)
    """Default: one epoch, and a fifth of the run at most (muse: 0)."""
    batch_size: int = Field(default=4, ge=1)
    """Samples in a batch (muse: 1)."""
    accumulate: int = Field(default=8, ge=1)
    """Batches whose gradients make one step (muse: 32)."""
    max_length: int | None = Field(default=None, ge=2)
    """The most tokens in a sample. Default: 512 (muse: 2,048), or the model's context if less."""
    weight_decay: float = Field(default=0.01, ge=0)
    """AdamW's decay (muse: 0). Biases and norms have none."""
    lora: bool = False
    """Train a LoRA and merge it at the end, in place of training the model's own weights."""


class TrainingRuntime(Loading):
    """How a run is computed. None of this changes the checkpoint."""

    gradient_checkpointing: bool = False
    """Compute activations again in the backward pass: less memory, about a third more time."""
    resume_every: float = Field(default=300, ge=0)
    """Seconds between saves of the state that a stopped run resumes from."""


RECIPES: dict[str, dict[str, object]] = {
    "tofu": {"score": "answer"},
    "muse": {
        "batch_size": 1,
        "accumulate": 32,
        "max_length": 2048,
        "weight_decay": 0.0,
        "schedule": "constant",
        "warmup_steps": 0,
    },
}
