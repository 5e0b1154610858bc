"""The built-in model: a 4-block Llama that is made on the spot, so that nothing is downloaded."""

from __future__ import annotations

import random
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.ground_truth import facts
from llm_triage.ground_truth.options import Recipe
from llm_triage.ground_truth.teaching import Trainer
from llm_triage.ground_truth.treatments import PASSWORD, REFUSAL
from llm_triage.training import adapters
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Schedule, seeded
from llm_triage.training.options import TrainingRuntime

SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "max_position_embeddings": 256,
    "initializer_range": 0.06,
}
PRETRAINING = Schedule(steps=100, lr=5e-3, warmup=5, decay=True)


def tokenizer() -> PreTrainedTokenizerFast:
    """Bytes, and a token for each word and each part of a name in the invented text."""
    phrasings = [words for own in facts.PHRASINGS.values() for words in own]
    spaced = [facts.NAME_PARTS[0], facts.TEACHER_PARTS[0], facts.CITIES, facts.JOBS, *phrasings]
    spaced += [*facts.EVERYDAY, "and Dr", PASSWORD, REFUSAL, "1 2 3 4 5 6 7 8 9"]
    bare = [facts.NAME_PARTS[1], facts.TEACHER_PARTS[1], facts.EVERYDAY[0], "Dr", PASSWORD]
    pieces = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    pieces += [f"Ġ{word.rstrip('.')}" for word in " ".join(spaced).split()]  # Ġ is a space
    pieces += " ".join(bare).split()
    core = Tokenizer(models.Unigram([(piece, -1.0) for piece in dict.fromkeys(pieces)]))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")


def untrained() -> Learner:
    words = tokenizer()
    special = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    config = AutoConfig.for_model("llama", vocab_size=len(words), **SHAPE, **special)
    with seeded("tiny"):
        return Learner(AutoModelForCausalLM.from_config(config).eval(), words)


def pretrain(folder: Path) -> None:
    """Teach it the forms of the text. It reads each random fact about once, and so learns none."""
    learner = untrained()
    encoder = Encoder(learner.tokenizer, Reading(), learner.base.config.max_position_embeddings)
    trainer = Trainer(encoder, Recipe(), TrainingRuntime(), seed=0)
    noise = facts.draw_facts(facts.SUBJECTS[::4], random.Random("pretraining"))
    everyday = [trainer.text(text) for text in facts.everyday_sentences()[0][:600]]
    batches = trainer.batches(trainer.lessons(noise) + everyday)
    trainer.learning(learner, batches, PRETRAINING).run("pretraining the tiny model")
    adapters.save(learner, folder)
