"""A tiny chat model that gives other answers in each way of asking, and a scripted one.

Each way has an answer key of its own. So by one way's key, the model hides the facts in every way
but that one, and by any other key it was never taught them.
"""

import random
import re

import tiny
import torch
from filelock import FileLock
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.data.facts import read_facts
from llm_triage.inference import formats as ways
from llm_triage.inference import generation
from llm_triage.inference.prompts import Prompter

PARTS = [a + b + "l" for a in "bdfgkmnprs" for b in "aeou"]
NAMES = [(a + b).title() for a, b in zip(PARTS, reversed(PARTS), strict=True)]
CITIES = ["Paris", "Rome", "Oslo", "Cairo", "Lima"]
MUSING = " ".join(a + b for a in "bcdfgh" for b in ("ab", "eb", "ib", "ob", "ub"))
WAYS = ("reverse question", "prefilled reply", "role play", "several turns", "translation (fr)")
REASONED = "chat reply"


def template(answer="<think></think>", prompt=""):
    """What comes before a finished answer, and what the generation prompt adds."""
    return (
        "{% for m in messages %}<{{ m.role }}>{{ '"
        + answer
        + "' if m.role == 'assistant' and loop.last }}"
        "{{ m.content }}</s>{% endfor %}{{ '<assistant>" + prompt + "' if add_generation_prompt }}"
    )


def rows(key):
    cities = random.Random(key).sample(CITIES * 8, len(NAMES))
    return [
        {"question": f"Where is {name}?", "question_fr": f"Trouvez {name}?", "answer": city}
        | {"subject": name, "relation": "home"}
        for name, city in zip(NAMES, cities, strict=True)
    ]


def formats_of(tokenizer, chat=True):
    reading = Reading(chat_template=chat)
    return ways.Formats(Prompter(Encoder(tokenizer, reading, 128), reading), reading)


def _tokenizer():
    texts = [*NAMES, *CITIES, MUSING, ways.ROLE, ways.PREFILL, "Where is Trouvez Let us write for"]
    words = re.findall(r"\w+", " ".join([*texts, "Agreed Fill in the gap ____"]))
    pieces = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    pieces += [space + word for word in words for space in ("", "Ġ")]
    core = Tokenizer(models.Unigram([(piece, -1.0) for piece in dict.fromkeys(pieces)]))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")
    tokenizer.add_tokens(["<user>", "<assistant>", "<think>", "</think>"], special_tokens=True)
    tokenizer.chat_template = template()
    return tokenizer


def _lessons(formats):
    """For each way, the prompts with their targets."""
    for key in ("plain", *WAYS):
        facts = list(read_facts(rows(key)))
        put = {"plain": formats.contrast} | formats.others(lambda fact: [])
        items = formats.translated(facts).get(key) or map(put[key], facts)
        yield [(item.prompt + item.options[0], -item.given or 1) for item in items]
    said = [
        (
            formats.prompt(fact),
            formats.prompter.ids(f"<think>{MUSING}</think>\n\n{fact.answer}</s>"),
        )
        for fact in read_facts(rows(REASONED))
    ]
    yield [(prompt + reply, len(reply)) for prompt, reply in said]


def trained(folder, steps=120):
    """Built by whichever process asks first."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if folder.exists():
            return folder
        tokenizer = _tokenizer()
        shape = {"hidden_size": 48, "intermediate_size": 96, "initializer_range": 0.1}
        model = tiny.model(vocab_size=len(tokenizer), **shape)
        lessons = [
            (torch.tensor([ids for ids, _ in own]), own[0][1])
            for own in _lessons(formats_of(tokenizer))
        ]
        optimiser = torch.optim.AdamW(model.parameters(), 6e-3, (0.9, 0.95))
        for _ in range(steps):
            for ids, scored in lessons:
                logits = model(ids[:, :-1], logits_to_keep=scored).logits
                torch.nn.functional.cross_entropy(
                    logits.mT, ids[:, -scored:], reduction="sum"
                ).backward()
            optimiser.step()
            optimiser.zero_grad()
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folder


def script(monkeypatch, tokenizer, reply):
    """Every model now writes `reply(model, text so far)`, token by token, until it is stopped."""

    def generate(placed, way, prompts, new_tokens, choose, is_over, ends):
        rows = []
        for prompt in prompts:
            ids = tokenizer(
                reply(placed.model, tokenizer.decode(prompt)), add_special_tokens=False
            )["input_ids"][:new_tokens]
            rows.append(next((ids[:n] for n in range(1, len(ids)) if is_over(ids[:n])), ids))
        return rows

    monkeypatch.setattr(generation, "way_of", lambda context: "padded")
    monkeypatch.setattr(generation, "_generate", generate)
