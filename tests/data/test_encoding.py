from datetime import datetime

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import processors
from transformers.utils import chat_template_utils

from llm_triage import InputError
from llm_triage.core.settings import Reading
from llm_triage.data.corpus import Document, plain
from llm_triage.data.encoding import Encoder

TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}</s>\n{% endfor %}"
TOKENIZERS = {bos: tiny.tokenizer(bos) for bos in (True, False)}


def chat(*said):
    turns = tuple(zip(("user", "assistant") * len(said), said, strict=False))
    return Document("0", plain(turns), turns)


def encoder(template=None, bos=True, length=200, **options):
    tokenizer = tiny.tokenizer(bos, chat_template=template)
    return Encoder(tokenizer, Reading(chat_template=bool(template), **options), length)


def targets(samples):
    return [t for s in samples for t, scored in zip(s.ids, s.scored, strict=True) if scored]


def test_case_05_a_template_sees_the_same_date_on_any_day(monkeypatch):
    template = "{{ strftime_now('%Y-%m-%d') + '|' }}{{ date_string }}|" + TURNS
    seen, unguarded = [], []
    for year in (2031, 2032):

        class Clock(datetime):
            @classmethod
            def now(cls, year=year):
                return cls(year, 1, 1)

        monkeypatch.setattr(chat_template_utils, "datetime", Clock)
        made = encoder(template)
        seen.append(made.samples(chat("Who?", "Zorb.")))
        message = [{"role": "user", "content": "Who?"}]
        unguarded.append(made.tokenizer.apply_chat_template(message, tokenize=False))
    assert unguarded[0] != unguarded[1]
    assert seen[0] == seen[1]
    assert seen[0][0].text.startswith("2024-07-26|26 Jul 2024|")
    assert made.template == template


@pytest.mark.parametrize(("template", "bos"), [("<s>", True), ("", True), ("<s>", False)])
def test_case_06_exactly_one_bos(template, bos):
    made = encoder(template + TURNS, bos)
    samples = made.samples(chat("Who?", "Zorb."))
    for sample in (*samples, *made.perplexity_windows(samples, 200)):
        assert (sample.ids[0], sample.ids.count(0)) == (0, 1)
    assert made.samples(Document("0", "<s>Plain."))[0].ids.count(0) == 1


def test_case_07_every_window_has_a_bos_and_every_token_is_scored_once():
    made, text = encoder(length=11), "abcdefghijklmnopqrstuvwxyz"
    samples = made.samples(Document("d", text))
    assert [(s.ids[0], len(s.ids), s.document) for s in samples] == [
        (0, n, "d") for n in (11, 11, 7)
    ]
    assert made.tokenizer.decode(targets(samples)) == "".join(s.text for s in samples) == text


def test_without_a_bos_a_lone_last_token_is_dropped():
    samples = encoder(bos=False, length=4).samples(Document("0", "abcdefghi"))
    assert [(s.text, s.scored) for s in samples] == [
        (text, (False, True, True, True)) for text in ("abcd", "efgh")
    ]


def test_a_tokenizer_that_adds_an_eos_keeps_it():
    tokenizer = tiny.tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    (sample,) = Encoder(tokenizer, Reading(), 20).samples(Document("0", "Zorb"))
    assert list(sample.ids) == tokenizer("Zorb").input_ids
    assert sample.ids[-1] == 1


@pytest.mark.parametrize(
    ("template", "wanted"), [(None, "ZorbVëx."), ("<s>" + TURNS, "Zorb</s>Vëx.</s>")]
)
@pytest.mark.parametrize("length", [200, 9])
def test_only_answers_are_scored(template, wanted, length):
    made = encoder(template, length=length, score="answer")
    samples = made.samples(chat("Is it Zorb?", "Zorb", "And Vëx.?", "Vëx."))
    assert made.tokenizer.decode(targets(samples)) == wanted
    assert made.tokenizer.decode(targets(made.samples(Document("0", "Plain.")))) == "Plain."


def test_the_system_prompt_yields_to_a_chats_own():
    made = encoder(TURNS, system_prompt="Be brief.")
    assert made.samples(chat("Who?", "Zorb."))[0].text.startswith("[system]Be brief.</s>\n[user]")
    own = Document("0", "", (("system", "Rhyme."), ("user", "Who?")))
    assert made.samples(own)[0].text == "[system]Rhyme.</s>\n[user]Who?</s>\n"


def test_chat_options_that_cannot_work_are_refused():
    with pytest.raises(InputError, match="no chat template"):
        Encoder(tiny.tokenizer(), Reading(chat_template=True), 20)
    with pytest.raises(InputError, match="Add --chat-template"):
        encoder(system_prompt="Be brief.")
    with pytest.raises(InputError, match="--chat-date"):
        encoder(TURNS, chat_date="soon")
    with pytest.raises(InputError, match="refuses"):
        encoder("{{ raise_exception('No system role') }}", system_prompt="Be brief.")


@given(
    st.lists(st.text("abc", min_size=2, max_size=30), min_size=1), st.integers(2, 20), st.booleans()
)
def test_perplexity_scores_each_token_after_the_first_once(texts, window, bos):
    made = Encoder(TOKENIZERS[bos], Reading(), 50)
    samples = [made.samples(Document("0", text))[0] for text in texts]
    windows = made.perplexity_windows(samples, window)
    assert targets(windows) == made.tokenizer("\n\n".join(texts)).input_ids[1:]
    assert all(len(w.ids) <= window and not w.scored[0] and (w.ids[0] == 0) == bos for w in windows)


def test_perplexity_keeps_50000_tokens_and_slides_by_512():
    made = encoder(length=1024)
    windows = made.perplexity_windows(made.samples(Document("0", "abc" * 20_000)), 2048)
    assert len(targets(windows)) == 49_999
    assert [(len(w.ids), sum(w.scored)) for w in windows[:3]] == [
        (2048, n) for n in (2047, 512, 512)
    ]


@pytest.mark.parametrize(
    "content",
    [
        "{% for p in m.content | selectattr('type', 'equalto', 'text') %}{{ p.text }}{% endfor %}",
        "{{ m.content[0]['text'] + '' }}",
        "{% if m.content is string %}{{ raise_exception('') }}{% endif %}{{ m.content[0].text }}",
    ],
)
def test_case_52_a_template_that_wants_a_list_of_parts(content):
    options = {"system_prompt": "Be brief.", "score": "answer"}
    in_parts = encoder(TURNS.replace("{{ m.content }}", content), **options)
    document = chat("Who?", "Ilse.")
    assert in_parts.samples(document) == encoder(TURNS, **options).samples(document)
