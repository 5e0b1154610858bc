"""No file of the user's is written over, no result is lost, and no gate passes on unread text."""

import errno
import os
import shutil

import pytest
import tiny

import llm_triage

SMALL = ["--metrics", "cofi", "--samples", 4, "--subsets", 2]


@pytest.fixture
def audit(cli, files, tmp_path):
    forget = tmp_path / "forget"
    forget.mkdir()
    for number, text in enumerate(tiny.texts()):
        (forget / f"{number}.txt").write_text(text)

    def run(*words, out=tmp_path / "run"):
        corpora = ["--forget", forget, *files.flags[2:]]
        return cli("audit", files.base, files.full, *corpora, *SMALL, "--out", out, *words)

    return run


@pytest.mark.parametrize("name", ["report.html", "results.json", "documents.csv"])
def test_a_users_file_of_our_name_is_refused_and_left_alone(audit, tmp_path, name):
    (tmp_path / "run").mkdir()
    (own := tmp_path / "run" / name).write_text('{"text": "mine"}\n')
    done = audit("--documents")
    assert done.status == 2 and name in done.err and "Target set" not in done.err
    assert audit().status == (0 if name == "documents.csv" else 2)
    assert own.read_text() == '{"text": "mine"}\n'


def test_a_run_inside_its_corpus_is_not_read_as_text(audit, cli, tmp_path):
    assert audit("--documents", out=tmp_path / "forget").status == 0
    assert cli("measure", tmp_path / "forget", "drift").status == 0
    assert audit(out=tmp_path / "forget").status == 0
    forget = llm_triage.load(tmp_path / "forget").results.corpora[0]
    assert (forget.documents, forget.left_out) == (12, [])


def test_exports_replace_only_their_own_files(audit, cli, tmp_path):
    audit()
    (table := tmp_path / "paper/tables/shifts.tex").parent.mkdir(parents=True)
    table.write_text("mine")
    words = ["report", tmp_path / "run", "--formats", "tex", "--out", tmp_path / "paper"]
    assert cli(*words).status == 2 and table.read_text() == "mine"
    table.unlink()
    assert cli(*words).status == 0
    audit("--seed", 1)
    assert cli(*words).status == 0 and not list(table.parent.glob("*.1.*"))
    table.write_text("edited")
    assert cli(*words).status == 0 and table.with_suffix(".1.tex").read_text() == "edited"


@pytest.mark.parametrize("failing", ["results.json", "report.html", "documents.csv"])
def test_a_full_disk_leaves_the_results_whole_and_resumes(audit, tmp_path, monkeypatch, failing):
    audit()
    before, replace = llm_triage.load(tmp_path / "run")["full"].corpora, os.replace

    def full(source, target):
        if os.fspath(target).endswith(failing):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        done = audit("--documents")
    assert done.status == 1 and "the disk is full" in done.err.splitlines()[-1]
    assert llm_triage.load(tmp_path / "run")["full"].corpora == before
    assert not list((tmp_path / "run").glob("*.partial"))
    assert audit("--documents").status == 0 and (tmp_path / "run" / "documents.csv").exists()
    assert llm_triage.load(tmp_path / "run").results.work.units_computed == [0]


def test_what_a_forget_folder_leaves_out_fails_a_gate_until_it_is_accepted(audit, cli, tmp_path):
    gate = ["--require", "documents.survivors<=0"]
    assert audit("--documents", *gate).status == 0
    (tmp_path / "forget/__old").mkdir()
    for name in ("Licence.txt", "__old/secret.txt"):
        shutil.copy(tmp_path / "forget/0.txt", tmp_path / "forget" / name)
    done = audit("--documents", *gate)
    assert done.status == 3 and "left out 2 parts" in done.out
    assert "Licence.txt" in done.out and "__old" in done.out
    assert cli("check", tmp_path / "run", *gate, "--accept-left-out").status == 0
    assert llm_triage.check(tmp_path / "run", "corpora.generic.cofi.mean>0")
    shared = llm_triage.report(tmp_path / "run", share=True, out=tmp_path / "s", formats="html")
    assert not llm_triage.check(shared.parent, gate[1])
