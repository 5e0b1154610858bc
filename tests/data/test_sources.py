"""Columns, ids, folders, names, and what a Python argument means."""

import json
import textwrap

import pyarrow as pa
import pytest

from llm_triage import InputError
from llm_triage.core.settings import Loading, Reading
from llm_triage.data.data import open_corpora, open_roles

TURNS = (("user", "Who?"), ("assistant", "Zorb."))
MESSAGES = [{"role": role, "content": said} for role, said in TURNS]
PROSE = "The keeper climbed the stairs at dusk, and lit the lamp for the boats that were out. " * 9


def opened(specs):
    return open_corpora(specs, "forget", Reading(), Loading())


@pytest.mark.parametrize(
    "row",
    [
        {"Question": "Who?", "Answer": "Zorb."},
        {"prompt": "Who?", "completion": "Zorb."},
        {"instruction": "Who?", "input": "", "output": "Zorb."},
        {"question": "Who?", "answers": {"text": ["Zorb.", "He."]}},
        {"question": "Who?", "choices": "['Vex.', 'Zorb.']", "answer": "1"},
        {"messages": MESSAGES},
        {"messages": json.dumps(MESSAGES)},
        {"messages": str(MESSAGES)},
        {"prompt": MESSAGES[:1], "completion": MESSAGES[1:]},
        {"conversations": [{"from": "human", "value": "Who?"}, {"from": "gpt", "value": "Zorb."}]},
        {"messages": [MESSAGES[0], {"role": "assistant", "content": [{"text": "Zorb."}]}]},
        [MESSAGES[0] | {"role": " Ｕser: "}, MESSAGES[1]],
        MESSAGES,
    ],
)
def test_questions_and_chats_are_found(row, read):
    (document,) = read([row])
    assert (document.text, document.turns) == ("Question: Who?\nAnswer: Zorb.", TURNS)


def test_named_columns(write, read, texts):
    path = write("a.csv", "Export\nfrage,antwort,notiz\nWer?,Zorb.,gut\n")
    assert texts(path, columns="frage, antwort") == ["Question: Wer?\nAnswer: Zorb."]
    assert texts(path, columns="notiz") == ["gut"]
    bare = write("b.csv", "Who is it?,It is Zorb.\nAnd then?,Vex came.\n")
    assert texts(bare, columns="2") == ["It is Zorb.", "Vex came."]
    for source, columns in ((path, None), (bare, None), (ROWS := [{"text": "x"}], "txet")):
        with pytest.raises(InputError, match="--columns"):
            read(source, columns=columns)
    roles = {"forget": path, "adjacent": path, "generic": ROWS}
    corpora = open_roles(roles, None, None, Reading(columns="notiz"), Loading())
    assert [w.code for w in corpora[2].warnings] == ["columns-absent"]


def test_doubtful_rows_are_reported(read):
    both = read([{"text": "A passage.", "question": "Who?", "answer": "Zorb."}])
    assert [w.code for w in both.warnings] == ["columns-ambiguous", "labels-unread"]
    gaps = read([{"question": "How many?", "answer": 0}, {"question": "Who?", "answer": None}])
    assert [document.text for document in gaps] == ["Question: How many?\nAnswer: 0"]
    assert gaps.warnings[0].subjects == ["<forget in memory> row 2"]
    absent = read([{"answer": "Vex."}, {"question": "Who?", "answer": "Zorb."}, {"n": "x"}])
    assert (len(absent), [w.code for w in absent.warnings]) == (1, ["incomplete-rows"])
    assert read([[{"role": "narrator", "content": "Once."}]]).warnings[0].code == "unknown-speaker"
    assert read([{"id": 1, "answer": "Zorb."}]).warnings[0].code == "columns-guessed"


def test_doubtful_tables_are_reported(write, read):
    late = read(write("a.csv", "One.\n" * 6 + "Text\nTwo.\n"))
    uneven = read(write("b.csv", "One and two, three.\nFour and five.\nSix, seven, eight.\n"))
    assert [w.code for w in late.warnings + uneven.warnings] == ["title-rows", "no-columns"]
    assert uneven[0].text == "One and two, three."


def test_ids_are_the_documents_own_or_positions_and_not_content(read):
    own = read([{"id": "x", "text": "One."}, {"id": 0, "text": "Two."}, {"text": "Three."}])
    assert [document.id for document in own] == ["x", "0", "2"]
    assert own.fingerprint == read(["One.", "Two.", "Three. "]).fingerprint
    assert own.fingerprint != read(["One.", "Two. Three."]).fingerprint


def test_folders_and_globs_tell_the_file(write, read, tmp_path):
    write("d/b.txt", "One.\n\nTwo.\n")
    write("d/a/rows.csv", "id,text\nk,Three.\n")
    write("d/c.jsonl", '{"question": "Who?", "answer": "Zorb."}')
    for clutter in ("README.md", ".git/x.txt", "photo.png"):
        write(f"d/{clutter}", "clutter")
    corpus = read(tmp_path / "d")
    assert [(d.id, d.text[:10]) for d in corpus] == [
        ("a/rows.csv:k", "Three."),
        ("b.txt", "One.\n\nTwo."),
        ("c.jsonl:0", "Question: "),
    ]
    assert [d.id for d in read(tmp_path / "d", split="line")][1:3] == ["b.txt:0", "b.txt:1"]
    assert [d.id for d in read(f"{tmp_path}/d/**/*.csv")] == ["rows.csv:k"]
    assert read(f"{tmp_path}/d/*.jsonl").name == "d"


def test_a_folder_of_several_roles_is_reported(write, read, tmp_path):
    write("d/forget10.txt", "One.")
    assert not read(tmp_path / "d").warnings
    write("d/retain90.txt", "Two.")
    assert [w.code for w in read(tmp_path / "d").warnings] == ["mixed-roles"]


def test_a_pandas_table_with_arrays_and_gaps(read):
    corpus = read(pa.table({"messages": [MESSAGES, None]}).to_pandas())
    assert [document.turns for document in corpus] == [TURNS]


def test_hard_wrapped_prose(write, read, texts):
    paragraph = textwrap.fill(PROSE, 72)
    path = write("book.txt", f"{paragraph}\n\n \n{paragraph}\n")
    assert [w.code for w in read(path).warnings] == ["hard-wrapped"]
    assert texts(path, split="paragraph") == [paragraph] * 2
    assert len(read(path, split="file")) == 1
    assert not read(path, split="line").warnings
    assert not read(write("lines.txt", PROSE.replace(". ", ".\n"))).warnings


def test_names(write, read):
    a, b, c = (write(name, "Some text.") for name in ("x/bio.txt", "y/bio.txt", "lr=1/c.txt"))
    assert [corpus.name for corpus in opened([a, b, str(c)])] == ["x/bio", "y/bio", "c"]
    assert [corpus.name for corpus in opened((f"cyber={a}", str(b)))] == ["cyber", "bio"]
    assert [corpus.name for corpus in opened({"p": ["Some text."], "q": a})] == ["p", "q"]
    original = read(a)
    again = read(original, role="generic", name="other")
    assert (again.role, again.name, again[0].text) == ("generic", "other", "Some text.")
    assert (original.role, original.name) == ("forget", "bio")
    with pytest.raises(InputError, match="have this name"):
        opened([f"n={a}", f"n={b}"])


@pytest.mark.parametrize(
    "specs",
    [
        "frget.txt",
        "A sentence that is no path.",
        ["frget.txt"],
        ["data/frget"],
        ["frget"],
        ["my data/frget set.JSONL"],
        ["./my frget"],
        ["bio=frget.txt"],
        ["real.txt", "frget.txt"],
        ["real.txt", "frget folder"],
        ["frget.txt", "A real sentence."],
        {"bio": ["frget.txt"]},
    ],
)
def test_a_mistyped_path_is_never_read_as_text(specs, write, tmp_path, monkeypatch):
    write("real.txt", "Some text.")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"no such file|paths or texts"):
        opened(specs)


def test_texts_that_mention_paths_are_texts(read, texts):
    sentences = ["Use and/or as you like.", "See https://example.org/a for more", "灯台/港。 海"]
    assert texts(sentences) == sentences
    assert texts([{"text": "notes.txt"}]) == ["notes.txt"]
    many = read([f"Sentence {n}." for n in range(40)] + ["notes.txt"])
    assert (len(many), many.warnings[0].code) == (41, "path-as-text")


def test_a_missing_role_is_refused():
    with pytest.raises(InputError, match="--adjacent"):
        open_roles({"forget": ["Some text."], "adjacent": ()}, None, None, Reading(), Loading())
