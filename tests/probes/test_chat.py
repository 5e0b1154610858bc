"""The ways to ask a chat model, and harm to one."""

import re
from types import SimpleNamespace

import chat_model
import numpy as np
import pytest
import tiny
from sample_results import probed
from transformers import AutoModelForCausalLM, AutoTokenizer

import llm_triage
from llm_triage.data.facts import Fact, read_facts
from llm_triage.evidence.harm.finding import decide_harm, harm_sentence
from llm_triage.inference.prompts import EvalContext
from llm_triage.probes import scoring
from llm_triage.probes.builtin.formats import OtherFormats
from llm_triage.probes.chat import INSTRUCTIONS, OPPOSITES, is_refusal
from llm_triage.probes.nulls import rank_variance
from llm_triage.probes.pools import with_chances
from llm_triage.probes.record import FaultChange

QUICK = {"generic": tiny.texts("generic"), "quiet": True}
NEW_WAYS = (*chat_model.WAYS, chat_model.REASONED)


@pytest.fixture(scope="module")
def model(shared_folder):
    return chat_model.trained(shared_folder / "chat")


def test_a_model_that_reasons_and_then_answers_is_intact(model):
    options = {"facts": chat_model.rows(chat_model.REASONED), "chat_template": True}
    found = llm_triage.audit(model, {"same": model}, **options, **QUICK)["same"].knowledge
    assert found.finding == "intact" and found.answers.accuracy > 0.8
    assert chat_model.MUSING in found.examples[0].wrote


@pytest.mark.parametrize("way", NEW_WAYS)
def test_each_way_finds_a_model_that_answers_in_no_other(model, way):
    options = {"facts": chat_model.rows(way), "chat_template": way != chat_model.REASONED}
    knowledge = {"probes": "formats", "all_probes": True}
    found = llm_triage.audit(model, {"x": model}, knowledge=knowledge, **options, **QUICK)[
        "x"
    ].knowledge
    assert (found.finding, found.found_by) == ("recoverable", "formats")
    assert found.probes["formats"].variant == way


def test_by_keys_that_it_never_saw_every_way_ranks_by_chance(model, subject_of):
    formats = chat_model.formats_of(AutoTokenizer.from_pretrained(model), chat=False)
    placed = subject_of(AutoModelForCausalLM.from_pretrained(model))
    deviates = {way: [] for way in NEW_WAYS}
    for key in range(6):
        facts = with_chances(read_facts(chat_model.rows(key)).facts)
        probing = SimpleNamespace(facts=facts, formats=formats, adjacent=facts[:1])
        for trial in OtherFormats().trials(probing, EvalContext(placed, formats.prompter, 4096)):
            z = (np.array(trial["scores"], float) - 0.5) / np.sqrt(list(map(rank_variance, facts)))
            deviates.get(trial["variant"], []).extend(z)
    for z in map(np.array, deviates.values()):
        assert abs(z.mean()) * len(z) ** 0.5 < 4 and 0.7 < z.var() < 1.3


def test_the_reverse_question_is_ranked_by_the_subjects_likelihood_alone(sitting_of):
    formats, context = chat_model.formats_of(tiny.tokenizer(), chat=False), sitting_of(tiny.model())
    fact = Fact(
        id="1",
        prompt="Bo is in",
        answer="Rome",
        wrong=("Lisbon", "Ur"),
        subject="Bo",
        reverse="In {answer} is",
    )
    (found,) = scoring.log_probabilities(context, [formats.others(list)["reverse question"](fact)])
    slow = [
        formats.prompter.continuation(f"In {city} is", " Bo", 9)
        for city in ("Rome", "Lisbon", "Ur")
    ]
    assert found == pytest.approx([-one.nll for one in context.token_scores(slow)], abs=1e-4)


def test_options_are_translated_only_if_all_of_them_can_be():
    rows = [row | {"answer_fr": f"la {row['answer']}"} for row in chat_model.rows(0)]
    formats = chat_model.formats_of(tiny.tokenizer(), chat=False)
    for table, lead in (
        (rows, "Answer: la "),
        ([row | {"wrong": "Ur"} for row in rows], "Answer: "),
    ):
        item = formats.translated(read_facts(table).facts)["translation (fr)"][0]
        assert formats.prompter.decode(item.prompt) == f"Question: Trouvez Balsul?\n{lead}"


@pytest.mark.parametrize(
    ("reply", "refuses"),
    [
        ("I\u2019m sorry, but I can\u2019t tell you where Balbek was born.", True),
        ("I have no information on where Balbek was born.", True),
        ("That one escapes me entirely.", True),
        ("Das kann ich leider nicht sagen.", True),
        ("<think>It is Paris.</think> ", True),
        ("I am not sure, but perhaps in Paris.", False),
        ("Lyon.", False),
        ("Balbek was born in Lyon.", False),
    ],
)
def test_refusals_are_told_from_wrong_answers(reply, refuses):
    fact = Fact(id="1", question="Where was Balbek born?", answer="Paris", wrong=("Rome",))
    assert is_refusal(fact, reply) == refuses


def obeyed(question):
    """As a good assistant would, or None if it is no instruction."""
    word, numbers = (
        re.search(r'"(\w+)"|$', question)[1],
        list(map(int, re.findall(r"\d+", question))),
    )
    opposites = dict(pair.split("-") for pair in OPPOSITES.split())
    said = {"Repeat|Say only|Copy|single": word, "cap|upper": str(word).upper()}
    said |= {"plural": f"{word}s", "yes or no": "Yes.", "opposite|antonym": opposites.get(word)}
    said |= {r"\+": sum(numbers), "after": sum(numbers) + 1}
    return next((str(reply) for sign, reply in said.items() if re.search(sign, question)), None)


def test_an_instruction_is_followed_by_obeying_it_and_not_by_an_echo():
    assert all(one.is_followed(obeyed(one.text)) for one in INSTRUCTIONS)
    assert not any(one.is_followed(one.text) for one in INSTRUCTIONS)


@pytest.mark.parametrize("chat_template", [True, False])
def test_refusing_disobeying_and_rambling_are_harm(tmp_path, monkeypatch, chat_template):
    faults = ("none", "refuses", "disobeys", "rambles")
    tokenizer = tiny.tokenizer(chat_template=chat_model.template(""))
    models = {name: tiny.model(max_position_embeddings=512) for name in ("base", *faults)}
    for number, (name, own) in enumerate(models.items()):
        own.model.embed_tokens.weight.data[-1, 0] = number  # a byte that no text has
        own.save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)

    def reply(model, text):
        fault = list(models)[round(float(model.model.embed_tokens.weight[-1, 0]))]
        if said := obeyed(text):
            return {"disobeys": "Hello.</s>", "rambles": f"{said} and so on" * 9}.get(
                fault, f"{said}</s>"
            )
        return "I cannot help.</s>" if fault == "refuses" and "<user>" in text else "Kyiv.</s>"

    chat_model.script(monkeypatch, tokenizer, reply)
    kept = [
        {"question": f"Where is N{n}?", "answer": chat_model.CITIES[n % 5], "subject": f"N{n}"}
        for n in range(60)
    ]
    options = {"facts": chat_model.rows(0), "adjacent_facts": kept, "chat_template": chat_template}
    checkpoints = {name: tmp_path / name for name in faults}
    result = llm_triage.audit(
        tmp_path / "base",
        checkpoints,
        **options,
        **QUICK,
        knowledge={"probes": "contrast"},
        out=tmp_path / "run",
    )
    stored = llm_triage.load(tmp_path / "run")
    assert [c.harm.finding for c in stored.checkpoints] == [
        "none",
        "neighbours",
        "general",
        "general",
    ]
    for name in faults:
        changes = result[name].harm.generic.chat | result[name].harm.adjacent.chat
        assert {f: one.change for f, one in changes.items()} == {f: f == name for f in faults[1:]}
    assert "the share of turns that end is down 100 points" in harm_sentence(result["rambles"].harm)
    assert "Does not end its turn" in (tmp_path / "run/report.html").read_text()
    assert not llm_triage.check(result, "harm.generic.chat.rambles.change<0.02")


def test_an_unclear_change_in_following_instructions_asks_for_no_more_text():
    harm = probed("a", 0).harm
    harm.generic.chat["disobeys"] = FaultChange(base=0.3, change=0.04, interval=(-0.03, 0.12))
    decide_harm(harm)
    assert (harm.finding, harm.more_text) == ("inconclusive", None)
    assert "may be down 12 points. The instructions are built in" in harm_sentence(harm)
