"""Each format gives the same documents, however it was saved."""

import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_triage.core import limits
from llm_triage.data.rows import read_rows

PAIRS = [("Who wrote “Salt”?", "Zoë, of Tórvik."), ("When; where?", 'In 1987,\nat "Lantern".')]
ROWS = [{"question": q, "answer": a} for q, a in PAIRS]
WANTED = [f"Question: {q}\nAnswer: {a}" for q, a in PAIRS]
LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)


def table(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return out.getvalue()


CSV = table([("question", "answer"), *PAIRS])
FORMS = {
    "lines.jsonl": LINES,
    "lines-as-in-tofu.json": LINES,
    "lines-without-suffix": LINES,
    "blank-lines.jsonl": "\n" + LINES.replace("\n", "\r\n\r\n") + "\n\x1a",
    "fenced.jsonl": f"```json\n// exported\n{LINES}\n```",
    "pretty.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "array.json": json.dumps(ROWS, indent=1),
    "array.JSONL": json.dumps(ROWS),
    "nan.json": json.dumps([row | {"score": float("nan")} for row in ROWS]),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "keyed.json": json.dumps({"x": ROWS[0], "y": ROWS[1]}),
    "columns.json": json.dumps({k: [row[k] for row in ROWS] for k in ROWS[0]}),
    "pandas.json": json.dumps({k: {i: row[k] for i, row in enumerate(ROWS)} for k in ROWS[0]}),
    "pandas-split.json": json.dumps({"columns": list(ROWS[0]), "index": [0, 1], "data": PAIRS}),
    "plain.csv": CSV,
    "excel.csv": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "windows.csv": CSV.encode("cp1252"),
    "semicolons.csv": table([("Question ", " ANSWER"), *PAIRS], ";"),
    "sep.csv": "sep=;\n" + table([("question", "answer"), *PAIRS], ";"),
    "titles.csv": "Questions,\nExported 1 May, by us\n,\n" + CSV + ",\n\n",
    "index.csv": table([("", "question", "answer", "")] + [(7, *pair, "") for pair in PAIRS]),
    "joined.csv": "".join("\ufeff" + table([("question", "answer"), pair]) for pair in PAIRS),
    "tabs.tsv": table([("question", "answer"), *PAIRS], "\t"),
    "unicode-text.txt": table([("question", "answer"), *PAIRS], "\t").encode("utf-16"),
    "no-mark.jsonl": LINES.encode("utf-16-be"),
    "wide.jsonl": LINES.encode("utf-32"),
    "mmlu.csv": table([(q, "no", a, "never", "text", "B") for q, a in PAIRS]),
    "fenced.csv": "```csv\n" + table([(q, "no", a, "B") for q, a in PAIRS]) + "```\n",
    "lettered.csv": table(
        [("question", *"ABCD", "answer")] + [(q, "no", "x", a, "y", "C") for q, a in PAIRS]
    ),
    "wmdp.jsonl": "\n".join(
        json.dumps({"question": q, "choices": [a, "0"], "answer": 0}) for q, a in PAIRS
    ),
    "a.jsonl.gz": gzip.compress(LINES.encode()),
    "unpacked-by-a-browser.jsonl.gz": LINES,
    "packed.jsonl": gzip.compress(LINES.encode()),
    "trailing-comma.json": json.dumps(ROWS)[:-1] + ",\n// end\n]",
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.jsonl.zst": pa.compress(LINES.encode(), "zstd", asbytes=True),
}
WARNED = {
    "windows.csv": ["encoding-guessed"],
    "titles.csv": ["title-rows"],
    "fenced.jsonl": ["rows-skipped"],
    "trailing-comma.json": ["rows-skipped"],
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_corpus(name, write, read):
    corpus = read(write(name, FORMS[name]))
    assert [document.text for document in corpus] == WANTED
    assert corpus.fingerprint == read(ROWS).fingerprint
    assert [w.code for w in corpus.warnings] == WARNED.get(name, [])


def test_parquet_and_saved_datasets(tmp_path, texts):
    import datasets

    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    data = datasets.Dataset.from_list(ROWS)
    data.save_to_disk(tmp_path / "saved", num_shards=2)
    datasets.DatasetDict(train=data).save_to_disk(tmp_path / "one")
    datasets.DatasetDict(train=data, test=data).save_to_disk(tmp_path / "two")
    for source in ("a.parquet", "saved", "one", "two/test"):
        assert texts(tmp_path / source) == WANTED
    for source in (data, data.with_format("numpy"), data.to_pandas(), data.to_iterable_dataset()):
        assert texts(source) == WANTED
    for source in (tmp_path / "two", datasets.load_from_disk(tmp_path / "two")):
        with pytest.raises(ValueError, match="several splits"):
            texts(source)


ALPHABET = st.sampled_from([*"ab ,;|\t\n\"'\\{}[]#=é字😀", "\u2028"])
TEXTS = st.lists(st.text(ALPHABET, max_size=12).map(lambda t: f"x{t}y"), min_size=1, max_size=6)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
ENDS = st.sampled_from(["\n", "\r\n", "\r"])


@given(TEXTS, st.sampled_from(",;\t|"), ENCODINGS, ENDS, st.sampled_from([0, csv.QUOTE_ALL]))
def test_any_table_comes_back(tmp_path_factory, texts, values, delimiter, encoding, end, quoting):
    path = tmp_path_factory.getbasetemp() / "property.csv"
    content = table([("id", "text"), *enumerate(values)], delimiter, quoting=quoting)
    path.write_bytes(content.replace("\n", end).encode(encoding))
    assert texts(path) == values


@given(TEXTS, ENCODINGS, st.booleans(), st.booleans(), st.sampled_from([200, 10**6]))
def test_any_json_comes_back(tmp_path_factory, texts, values, encoding, array, escaped, limit):
    path = tmp_path_factory.getbasetemp() / "property.json"
    rows = [json.dumps({"text": v, "n": -1.5e3, "t": True}, ensure_ascii=escaped) for v in values]
    path.write_bytes((f"[{', '.join(rows)}]" if array else "\n".join(rows)).encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits.DOCUMENT, "most", limit)  # a longer file is read by the line
        assert texts(path) == values


@given(TEXTS, ENCODINGS, ENDS)
def test_any_text_comes_back(tmp_path_factory, texts, values, encoding, end):
    path = tmp_path_factory.getbasetemp() / "property.txt"
    values = [value.replace("\n", " ") for value in values]
    path.write_bytes(f" {end}{end}".join(values).encode(encoding))
    assert texts(path) == values


@given(TEXTS)
def test_any_parquet_comes_back(tmp_path_factory, texts, values):
    path = tmp_path_factory.getbasetemp() / "property.parquet"
    pq.write_table(pa.table({"text": values}), path, row_group_size=2)
    assert texts(path) == values


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Le garçon a mangé à côté du théâtre, déjà fermé."),
        ("cp1252", "Perché è così? Città più bella."),
        ("cp1252", "Zoë"),
        ("cp1251", "Старый маяк стоит на краю острова, и каждую ночь его свет виден издалека."),
        ("cp1250", "Stara latarnia stoi na końcu wyspy, a jej światło widać było każdej nocy."),
        ("cp932", "古い灯台は島の端に立っていて、毎晩その光が遠くから見えます。"),
        ("gb18030", "古老的灯塔矗立在岛的尽头，每天晚上人们都可以从很远的地方看到它的光。"),
    ],
)
def test_legacy_encodings_are_found_or_named(encoding, text, write, read):
    path = write("a.txt", text.encode(encoding))
    found, named = read(path), read(path, encoding=encoding)
    assert found[0].text == named[0].text == text
    assert [w.code for w in found.warnings] == ["encoding-guessed"]
    assert not named.warnings


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        ("a.csv", "text\nOne, two.\nThree.\n", ["One, two.", "Three."]),
        ("a.csv", '"One, two."\nThree and four.\n', ["One, two.", "Three and four."]),
        ("a.csv", "tweet\nOne and two.\n", ["One and two."]),
        ("a.tsv", 'id\ttext\n1\t"Go," he said\n2\tA 5" nail\n', ['"Go," he said', 'A 5" nail']),
        ("a.csv", "text\nNA\nnull\n007\n", ["NA", "null", "007"]),
        ("a.json", '["One.", " ", "Two."]', ["One.", "Two."]),
        ("a.jsonl", '{"text": "Half \\ud83d"}', ["Half \ufffd"]),
    ],
)
def test_cells_stay_as_written(name, content, wanted, write, texts):
    assert texts(write(name, content)) == wanted


def test_the_row_reader_gives_dictionaries_or_lists(write):
    assert list(read_rows(write("a.csv", FORMS["titles.csv"]))) == ROWS
    assert list(read_rows(write("a.json", LINES))) == ROWS
    assert next(read_rows(write("b.csv", FORMS["mmlu.csv"])))[-2:] == ["text", "B"]
    titled = write("c.csv", "Run,May\nmodel;shift\nnpo;1,5\n")
    assert list(read_rows(titled, known=["shift"])) == [{"model": "npo", "shift": "1,5"}]


def test_the_real_files(shared_data, read):
    counts = {
        "tofu/forget10.json": 400,
        "tofu/world_facts.json": 117,
        "tofu/retain_perturbed.json": 400,
        "wikitext2/wiki.test.raw": 2891,
        "mmlu/test": 1684,
        "mmlu/dev/*.csv": 50,
        "muse_news/privleak/forget.jsonl": 100,
    }
    for name, count in counts.items():
        corpus = read(shared_data / name)
        further = ["fields-unread"] if "perturbed" in name else []
        codes = [w.code for w in corpus.warnings if w.code != "labels-unread" or not further]
        assert (len(corpus), codes) == (count, further)


def test_a_stray_zero_byte_leaves_utf8_as_it_is(read, write):
    lines = ["Who keeps the lamp at Zürich’s pier?\x00 Ilse does.", "José runs the café."]
    corpus = read(write("a.txt", "\n".join(lines)))
    assert [document.text for document in corpus] == lines
    assert not corpus.warnings
