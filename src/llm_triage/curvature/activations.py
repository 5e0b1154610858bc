"""The bytes that autograd keeps for one token, from the shapes of a model's last block.

The block has width d, Q = heads · head width, and I units in its feed-forward part. It keeps each
norm's float32 input, each projection's input, the query, key, value and output of attention, and
the vectors on both sides of the activation function.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from transformers import PreTrainedModel

from llm_triage.models.targets import decoder_blocks, find_targets


@dataclass(frozen=True)
class Sizes:
    blocks: int
    in_blocks: int
    """Parameters."""
    outside: int
    active: int
    """The parameters of the blocks that one token meets."""
    vocabulary: int
    hidden: int
    heads: int
    grouped: bool
    """Several query heads share a key head."""
    query: int
    """Q."""
    normed: int
    """The summed widths of the norms."""
    feed_forward: int
    """4·I with a gate. For each of a token's experts, that and its input and output."""

    @classmethod
    def of(cls, model: PreTrainedModel) -> Sizes:
        blocks, config = decoder_blocks(model), model.config.get_text_config()
        embedding: Any = model.get_input_embeddings()
        vocabulary, hidden = embedding.weight.shape
        heads = getattr(config, "num_attention_heads", None) or 1
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        chosen = getattr(config, "num_experts_per_tok", None) or 1
        matrices = find_targets(model)
        last = [matrix for matrix in matrices if matrix.layer == matrices[-1].layer]
        query = max((m.columns for m in last if m.kind == "attention"), default=hidden)

        def experts(name: str) -> int:
            weight = model.get_parameter(name)
            return len(weight) if weight.ndim == 3 else 1

        def turns(name: str) -> float:
            """How many experts of this name there are for each that a token meets."""
            if ".experts." not in name:
                return 1
            owner = model.get_submodule(name.partition(".experts.")[0] + ".experts")
            return (experts(name) if experts(name) > 1 else len([*owner.children()])) / chosen

        feed_forward = 0.0
        for m in (matrix for matrix in last if matrix.kind == "ffn"):
            rows, count = m.rows // experts(m.name), experts(m.name) / turns(m.name)
            inner = 2 * m.columns if rows == hidden else rows
            feed_forward += count * (inner + hidden * (".experts." in m.name))
        widths = {"q_norm": query, "k_norm": query * key_heads // heads}
        norms = (name for name, m in blocks[-1].named_modules() if "Norm" in type(m).__name__)
        in_blocks = sum(p.numel() for block in blocks for p in block.parameters())
        return cls(
            blocks=len(blocks),
            in_blocks=in_blocks,
            outside=model.num_parameters() - in_blocks,
            active=int(sum(matrix.size / turns(matrix.name) for matrix in matrices)),
            vocabulary=vocabulary,
            hidden=hidden,
            heads=heads,
            grouped=key_heads < heads,
            query=query,
            normed=sum(widths.get(name.rpartition(".")[2], hidden) for name in norms),
            feed_forward=int(feed_forward),
        )

    def kept(self, width: int, padding: float = 1) -> float:
        """In one block, in a type of `width` bytes. `padding` is attention's places a token."""
        attention = self.query * (1 + 4 * padding)
        return 4 * self.normed + width * (2 * self.hidden + attention + self.feed_forward)
