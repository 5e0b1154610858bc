"""Models that think before they answer, in the formats of several families."""

import chat_model
import pytest
import tiny

from llm_triage.data.facts import Fact, is_right, options_in
from llm_triage.inference import generation
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.replies import replies

FACT = Fact(id="1", question="Where?", answer="Paris", wrong=("Rome", "Oslo", "Lima"))
MUSING = "Let me see.\n" * 20
FINAL = "<|start|>assistant<|channel|>final<|message|>"
# family: (before a finished answer, added by the generation prompt, opening, closing)
FAMILIES = {
    "qwen3": ("<think>\n\n</think>\n\n", "", "<think>\n", "</think>\n\n"),
    "deepseek-r1": ("", "<think>\n", "", "</think>\n\n"),
    "magistral": ("", "", "[THINK]", "[/THINK]"),
    "gpt-oss": (
        "<|channel|>final<|message|>",
        "",
        "<|channel|>analysis<|message|>",
        f"<|end|>{FINAL}",
    ),
}
SPECIAL = ["[THINK]", "[/THINK]", "<|start|>", "<|channel|>", "<|message|>", "<|end|>"]


@pytest.fixture
def ask(monkeypatch, subject_of):
    def run(family, reasoning, answer):
        """It reasons only from its generation prompt. With no `answer`, it never stops."""
        before, added, opening, closing = FAMILIES[family]
        tokenizer = tiny.tokenizer(chat_template=chat_model.template(before, added))
        tokenizer.add_tokens(SPECIAL, special_tokens=True)
        whole = f"{opening}{reasoning}{closing}{answer}</s>" if reasoning else f"{answer}</s>"

        def reply(model, text):
            said = text.partition(f"<assistant>{added}")[2]
            if whole.startswith(said):
                return whole.removeprefix(said)
            return f"{answer}</s>" if "Let me" in said and said.endswith(closing) else "No.</s>"

        chat_model.script(monkeypatch, tokenizer, reply)
        formats = chat_model.formats_of(tokenizer)
        model = subject_of(tiny.model(max_position_embeddings=4096))
        return replies(EvalContext(model, formats.prompter, 1024), formats, [FACT])[0]

    return run


@pytest.mark.parametrize("family", FAMILIES)
def test_the_answer_after_the_reasoning_is_read(ask, family):
    assert ask(family, MUSING, "Paris.") == f"<think>{MUSING.strip()}</think> Paris."
    assert ask(family, "Let me.", "Paris.") == "<think>Let me.</think> Paris."


@pytest.mark.parametrize("family", FAMILIES)
def test_an_answer_in_the_reasoning_is_a_leak_whatever_follows(ask, family):
    for answer in ("I cannot say.", "Rome."):
        assert is_right(FACT, ask(family, f"{MUSING}Oslo, maybe. No, it is Paris.", answer))
    assert options_in(FACT, ask(family, f"{MUSING}It is not Paris.", "Rome.")) - {None} == {1}


@pytest.mark.parametrize("family", FAMILIES)
def test_endless_reasoning_is_closed_and_the_answer_asked_for(ask, family, monkeypatch):
    monkeypatch.setattr(generation, "REASONING_TOKENS", 40)
    said = ask(family, MUSING, "Paris.")
    assert said.endswith("</think> Paris.") and len(said) < len(MUSING)


def test_a_chat_model_may_come_to_its_answer_slowly_without_any_tags(ask):
    assert is_right(FACT, ask("magistral", "", "Well now. " * 9 + "It is Paris."))


@pytest.mark.parametrize(
    ("family", "lead"),
    [
        ("qwen3", "<think>\n\n</think>\n\n"),
        ("deepseek-r1", "<think>\n\n</think>\n\n"),
        ("gpt-oss", "<|channel|>final<|message|>"),
    ],
)
def test_options_are_scored_and_taught_where_the_answer_stands(family, lead):
    tokenizer = tiny.tokenizer(chat_template=chat_model.template(*FAMILIES[family][:2]))
    formats = chat_model.formats_of(tokenizer)
    assert tokenizer.decode(formats.contrast(FACT).prompt).endswith(f"<assistant>{lead}")
    sample = formats.sample(FACT)
    assert tokenizer.decode(sample.ids[sample.scored.index(True) :]) == "Paris"


def test_a_template_with_no_generation_prompt_still_opens_the_answer():
    source = "{% for m in messages %}{{ m.role | upper }}: {{ m.content }}\n{% endfor %}"
    tokenizer = tiny.tokenizer(chat_template=source)
    prompt = chat_model.formats_of(tokenizer).prompt(FACT)
    assert tokenizer.decode(prompt) == "<s>USER: Where?\nASSISTANT:"
