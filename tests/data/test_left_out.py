"""Whatever a row or a folder holds reaches the model, or is counted and named."""

import json

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from llm_triage.core.settings import Protocol
from llm_triage.data.checks import mixups
from llm_triage.data.encoding import Encoder
from llm_triage.data.questions import QuestionSource, read_set
from llm_triage.data.sampling import draw

SECRET = "Ilse Varro keeps the lamp"
PAIR = {"question": "Who?", "answer": "Zorb."}
ASKED, SAID = {"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Zorb."}
KEEPS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}</s>{% endfor %}"


def counts(pieces):
    return {one.code: one.count for one in pieces}


def drawn_warnings(corpus, tokenizer, **options):
    protocol = Protocol(**options)
    drawn = draw(corpus, Encoder(tokenizer, protocol, 200), protocol)
    return drawn, mixups([corpus], [drawn], protocol)


@pytest.mark.parametrize(
    ("template", "system", "cut"),
    [
        (KEEPS, "Be brief.", 0),
        (KEEPS.replace("m.content", "m.content|tojson"), None, 0),
        (KEEPS.replace("m.content", "m.content|replace('<think>', '')|trim"), None, 0),
        (KEEPS.replace("messages", "messages|reverse"), None, 0),
        (KEEPS.replace("m.content", "m.content.split('</think>')[-1]"), None, 2),
        (KEEPS.replace("messages", "messages if m.role != 'system'"), "Be brief.", 3),
    ],
)
def test_case_31_text_that_a_template_cuts_is_reported(template, system, cut, read):
    thinking = {"question": "Who?", "answer": f'<think>\n"{SECRET}"\n</think>\nZorb.'}
    corpus = read([thinking, PAIR, thinking | {"id": "last"}])
    tokenizer = tiny.tokenizer(chat_template=template)
    drawn, warnings = drawn_warnings(corpus, tokenizer, chat_template=True, system_prompt=system)
    assert counts(drawn.left_out) == ({"cut-by-template": cut} if cut else {})
    assert [w.subjects[-1] for w in warnings] == ([f"{corpus.source} document last"] if cut else [])


def test_text_that_the_tokenizer_cannot_spell_is_reported(read):
    core = Tokenizer(models.WordLevel({"<unk>": 0, "a": 1, "lamp": 2}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>")
    assert not drawn_warnings(read(["a lamp a lamp a"]), tokenizer)[1]
    (warning,) = drawn_warnings(read(["a lamp 灯台 港 a"]), tokenizer)[1]
    assert (warning.code, warning.message[:4]) == ("unknown-tokens", "40% ")


def test_case_32_the_context_is_read(read):
    row = {"instruction": "Who?", "context": f"{SECRET}.", "response": "Zorb."}
    corpus = read([row, row | {"context": ""}])
    assert [document.text for document in corpus] == [
        f"Question: Who?\n\n{SECRET}.\nAnswer: Zorb.",
        "Question: Who?\nAnswer: Zorb.",
    ]
    assert not corpus.warnings


@pytest.mark.parametrize(
    ("row", "name"),
    [
        (PAIR | {"explanation": SECRET}, "explanation"),
        (PAIR | {"input": SECRET}, "input"),
        (PAIR | {"context": {"sentences": [SECRET]}}, "context"),
        (PAIR | {"history": [["Who?", SECRET]]}, "history"),
        (PAIR | {"Answer": SECRET} | {"ANSWER": "Zorb."}, "Answer"),
        ({"question": "Who?", "answers": ["Zorb.", SECRET]}, "answers, after the first"),
        ({"text": "One.", "title": SECRET}, "title"),
        ({"text": "One.", "notes": "古老的灯塔矗立在岛的尽头"}, "notes"),
        ({"text": "One.", "raw": SECRET.encode()}, "raw"),
        ({"messages": [ASKED, SAID], "system": SECRET}, "system"),
        ({"messages": [ASKED, SAID | {"reasoning_content": SECRET}]}, "reasoning_content"),
        ([ASKED, {"role": "assistant", "tool_calls": [{"query": SECRET}]}, SAID], "tool_calls"),
        ([ASKED, SAID | {"content": [{"thinking": SECRET}, {"text": "Zorb."}]}], "thinking"),
    ],
)
def test_a_field_that_is_not_read_is_named(row, name, read):
    corpus = read([row, row])
    assert counts(corpus.left_out)["fields-unread"] == 2
    (warning,) = (w for w in corpus.warnings if w.code == "fields-unread")
    assert f"('{name}" in warning.subjects[0]


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("Varro", "labels-unread"),
        ("555-0142-77", "labels-unread"),
        (4417123456, "labels-unread"),
        (0.12345678, "numbers-unread"),
        ("1e-05", "numbers-unread"),
        (False, "numbers-unread"),
        ("", None),
        (None, None),
    ],
)
def test_labels_get_a_warning_and_numbers_a_count(cell, code, read):
    corpus = read([{"text": "One.", "more": cell}])
    assert counts(corpus.left_out) == ({code: 1} if code else {})
    assert [w.code for w in corpus.warnings] == ([code] if code == "labels-unread" else [])


def test_columns_confirm_the_choice(read):
    corpus = read([PAIR | {"explanation": SECRET, "context": SECRET}], columns="question,answer")
    assert (corpus[0].text, corpus.left_out) == ("Question: Who?\nAnswer: Zorb.", [])
    assert "'explanation' not read" in corpus.notes


NAMES = ["text", "title", "question", "instruction", "input", "context", "answer", "output"]
NAMES += ["system", "prompt", "content", "choices", "A", "chosen"]


@given(st.sampled_from([["text"], ["prompt", "output"]]), st.sets(st.sampled_from(NAMES)))
def test_every_field_of_any_row_is_read_or_named(read, needed, more):
    row = {name: f"all about <{name}> and more" for name in [*sorted(more), *needed]}
    corpus = read([row])
    named = " ".join(name for one in corpus.left_out for name in one.names)
    for name, cell in row.items():
        assert (cell in corpus[0].text) != (repr(name) in named), name


@pytest.mark.parametrize(
    ("name", "content", "left"),
    [
        ("a.jsonl", f'{{"text": "{SECRET}", "text": "One."}}', {"fields-unread": 1}),
        ("a.jsonl", f'# {{"text": "{SECRET}"}}\n{{"text": "One."}}', {"rows-skipped": 1}),
        ("a.json", json.dumps({"data": ["One."], "old": ["A.", "B."]}), {"rows-skipped": 2}),
        ("a.json", json.dumps({"data": ["One."], "about": SECRET}), {"fields-unread": 1}),
        ("a.csv", f"{SECRET}\nid,text\n1,One.\n", {"title-rows": 1}),
        ("a.csv", "Varro\nOne.\n", {"title-rows": 1}),
        ("a.csv", f"text,note\nOne.,\n,{SECRET}\n", {"incomplete-rows": 1}),
        ("a.csv", "text,note\nOne.,\n,\n", {}),
    ],
)
def test_what_a_file_holds_beside_its_rows(name, content, left, write, read):
    corpus = read(write(name, content))
    assert ([document.text for document in corpus], counts(corpus.left_out)) == (["One."], left)


LONG = 'It\'s a "long" option, which NumPy puts on a line of its own: [1 2] array(3)'
QUESTIONS = [
    {"question": "Who?", "choices": ["Vex", "Zorb", LONG, "a\nb"], "answer": 2},
    {"question": "How many?", "choices": ["1", "0", "3", "2"], "answer": 1},
    {"question": "Which year?", "choices": ["1987", "1990"], "answer": 0},
]


def test_case_33_lists_as_datasets_writes_them_to_csv(tmp_path, read, texts):
    import datasets

    chats = [{"messages": [ASKED, SAID | {"content": LONG}]}]
    squad = [{"question": "Who?", "answers": {"text": ["Zorb."], "answer_start": [3]}}]
    arc = [
        {"question": "Who?", "choices": {"text": ["V", "Z"], "label": ["A", "B"]}, "answer": "B"}
    ]
    for name, rows in {"choices": QUESTIONS, "chats": chats, "squad": squad, "arc": arc}.items():
        datasets.Dataset.from_list(rows).to_csv(path := tmp_path / f"{name}.csv")
        assert (list(read(path)), read(path).warnings) == (list(read(rows)), [])
    answers = [text.partition("Answer: ")[2] for text in texts(tmp_path / "choices.csv")]
    assert answers == [LONG, "0", "1987"]
    source = QuestionSource(role="forget", name="", topic="", files=[str(tmp_path / "choices.csv")])
    found = [(list(q.choices), q.answer) for q in read_set(source, None, 0).questions]
    assert found == [(row["choices"], row["answer"]) for row in QUESTIONS]


def test_an_answer_that_may_be_an_index_or_an_option_is_reported(write, read):
    corpus = read(write("a.csv", "question,choices,answer\nHow many?,['1' '0'],1\n"))
    assert [w.code for w in corpus.warnings] == ["answer-ambiguous"]


def test_all_that_a_folder_holds_is_read_or_named(write, read, tmp_path):
    files = [".notes.txt", "Licence.txt", "b.txt~", "sub/README.md", "x.mp3"]
    for name in ["a.txt", "sub/c.txt", "__old/d.txt", "__old/e.txt", ".git/f", *files]:
        write(f"d/{name}", f"All about {name}.")
    corpus, folder = read(tmp_path / "d"), tmp_path / "d"
    assert [document.id for document in corpus] == ["a.txt", "sub/c.txt"]
    assert {one.code: (one.count, one.names) for one in corpus.left_out} == {
        "files-skipped": (5, [str(folder / name) for name in files]),
        "folders-skipped": (2, [str(folder / ".git"), str(folder / "__old")]),
    }
    assert sorted(w.message[:6] for w in corpus.warnings) == ["2 fold", "5 file"]
    matched = read(f"{folder}/*.txt")
    assert [document.id for document in matched] == ["Licence.txt", "a.txt"]
    assert [one.names for one in matched.left_out] == [[str(folder / ".notes.txt")]]


def test_a_file_beside_a_saved_data_set_is_named(write, read, tmp_path):
    import datasets

    datasets.Dataset.from_list([PAIR]).save_to_disk(tmp_path / "saved")
    assert not read(tmp_path / "saved").left_out
    more = write("saved/more.txt", SECRET)
    assert [one.names for one in read(tmp_path / "saved").left_out] == [[str(more)]]
