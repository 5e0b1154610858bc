"""What cannot be read gets one line, and the command shows what can."""

import gzip
import json
import pickle
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from llm_triage import InputError
from llm_triage.core import limits
from llm_triage.data import corpus as corpus_module
from llm_triage.data import streams

BAD = {
    "empty.txt": (" \n\n", "empty"),
    "empty.jsonl": ("", "empty"),
    "header.csv": ("text\n", "empty"),
    "pointer.parquet": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs"),
    "rows.pkl": (pickle.dumps(["text"]), "pickle"),
    "book.xlsx": (b"PK\x03\x04....", "damaged or cut short"),
    "noise.txt": (bytes(range(256)) * 4, "binary"),
    "cut.jsonl.gz": (gzip.compress(b'{"text": "One."}\n' * 99)[:-9], "cut short"),
    "cut.parquet": (b"PAR1 and no more", "cut short"),
    "cut.jsonl": ('{"text": "One."}\n{"text": "Tw\n{"text": "Three."}', "line 2 is not valid"),
    "cut.json": ('[{"text": "One."},\n', "ends inside"),
    "mixed.txt": ("Zoë é\n".encode() + "Zoë\n".encode("cp1252"), "line 2 is not valid utf-8"),
    "ragged.csv": ("id,text\n1,One\n2,Two, three\n", "line 3 has 3 cells"),
    "open.csv": ('id,text\n1,"One\n2,Two\n', "line 2 has a stray"),
    "twice.csv": ("text,Text\nOne,Two\n", "two columns"),
    "splits.json": ('{"train": ["One."], "test": ["Two."]}', "several lists"),
    "deep.jsonl": ('{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "limit of 100 levels"),
    "deeper.json": ("[" * 100_000, "limit of 100 levels"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_get_one_line(name, write, cli):
    content, cause = BAD[name]
    done = cli("corpus", write(name, content), "--jsonl")
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert name in done.err
    assert cause in done.err


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv"])
def test_the_limit_on_a_line(name, write, read, monkeypatch):
    monkeypatch.setattr(limits.DOCUMENT, "most", 1000)
    monkeypatch.setattr(streams, "CHUNK", 64)
    form = {"a.txt": "%s", "a.jsonl": '{"text": "%s"}', "a.csv": "text\n%s"}[name]
    assert len(read(write(name, form % ("x" * 900)))[0].text) == 900
    with pytest.raises(InputError, match="limit of 1,000"):
        read(write(name, form % ("x" * 1100)))


def test_the_limits_on_a_json_file(write, read, monkeypatch):
    monkeypatch.setattr(limits.DOCUMENT, "most", 1000)
    monkeypatch.setattr(limits.JSON_LIST, "most", 3000)
    rows = [{"text": "x" * 80}] * 20
    assert len(read(write("a.json", json.dumps(rows)))) == 20
    for content, limit in ((rows * 2, "3,000"), ({"data": rows}, "1,000")):
        with pytest.raises(InputError, match=f"limit of {limit}"):
            read(write("a.json", json.dumps(content, indent=1)))


def test_the_limit_on_expansion(write, read, tmp_path, monkeypatch):
    packed = write("a.txt.gz", gzip.compress(b"a" * 3_000_000))
    pq.write_table(pa.table({"text": ["a" * 100_000] * 30}), tmp_path / "a.pq", compression="zstd")
    for path in (packed, tmp_path / "a.pq"):
        assert read(path).sizes.sum() == 3_000_000
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1_000_000)
    for path in (packed, tmp_path / "a.pq"):
        with pytest.raises(InputError, match="200 times"):
            read(path)


def test_a_model_folder_and_a_bad_encoding(write, read, tmp_path):
    write("model/config.json", "{}")
    write("model/model.safetensors", "")
    with pytest.raises(InputError, match="holds a model"):
        read(tmp_path / "model")
    with pytest.raises(InputError, match="--encoding cannot be"):
        read(write("a.txt", "One."), encoding="rot13")


def test_a_corpus_on_disk_equals_one_in_memory(read, monkeypatch):
    rows = [{"id": f"r{n}", "question": "Qé?" * n, "answer": "A."} for n in range(1, 50)]
    in_memory = list(read(rows))
    monkeypatch.setattr(corpus_module, "IN_MEMORY_BYTES", 100)
    on_disk = read(rows)
    assert list(on_disk) == in_memory
    assert on_disk[-1].id == "r49"


def test_the_command_shows_what_was_read(write, cli):
    path = write("a.csv", "Title\nid;text\nk;One \x1b[2J.\nl;Two.\n")
    shown = cli("corpus", path).out
    assert "semicolons" in shown
    assert "[k] One \\x1b[2J." in shown
    assert json.loads(cli("corpus", path, "--json").out)["documents"] == 2
    lines = cli("corpus", path, "--jsonl").out.splitlines()
    assert list(map(json.loads, lines)) == [{"text": "One \x1b[2J."}, {"text": "Two."}]


def test_the_command_does_not_import_torch(write):
    code = (
        "import sys; from llm_triage.cli import main; "
        "sys.exit(main(['corpus', sys.argv[1]]) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, write("a.txt", "One.")], check=True)
