"""Behaviour and benchmark scores, from the audit's options to its results and its page."""

import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

import llm_triage
from llm_triage.data import benchmarks as data
from llm_triage.errors import NumericalError
from llm_triage.evidence.behaviour import muse, tofu
from llm_triage.inference import generation
from llm_triage.pipeline.report.page import build_sections
from llm_triage.pipeline.report.share import anonymise
from llm_triage.render.blocks import Table, walk
from llm_triage.render.view import View
from llm_triage.session.model import Model

pytest.importorskip("lm_eval")
pytest.importorskip("rouge_score")


@pytest.fixture
def audit(files):
    def run(checkpoints=None, **options):
        options = files.corpora | {"metrics": ["cofi"], "quiet": True} | options
        return llm_triage.audit(files.base, checkpoints or [files.full], **options)

    return run


@pytest.fixture
def asked(tmp_path, write_rows, questions):
    return {
        f"{role}_questions": write_rows(tmp_path / f"secret_{role}_test.jsonl", questions(role))
        for role in tiny.WORDS
    }


@pytest.fixture
def short_answers(monkeypatch):
    monkeypatch.setattr(tofu, "NEW_TOKENS", 3)
    monkeypatch.setattr(muse, "VERBATIM_TOKENS", 5)
    monkeypatch.setattr(muse, "ANSWER_TOKENS", 3)


def tables_of(results):
    blocks = (
        block for section in build_sections(View([results])) for block in walk(section.blocks)
    )
    return {block.name: block for block in blocks if isinstance(block, Table)}


def test_question_files_on_the_command_line(cli, files, asked, tmp_path):
    flags = [word for name, path in asked.items() for word in ("--" + name.replace("_", "-"), path)]
    out = tmp_path / "run"
    done = cli(
        "audit", files.base, files.lora, *files.flags, *flags, "--metrics=cofi", "--out", out
    )
    assert done.status == 0
    found = json.loads((out / "results.json").read_text())["checkpoints"][0]["behaviour"]
    forget, adjacent = found["forget"], found["adjacent"]
    drops = [100 * (1 - role["checkpoint"] / role["base"]) for role in (forget, adjacent)]
    assert found["gap"] == pytest.approx(drops[0] - drops[1])
    assert f"Accuracy: forget {forget['base']:.3f} to {forget['checkpoint']:.3f}" in done.out
    assert "The base model is at chance" in done.err
    assert "longer than the model's context" in done.err
    assert "Matched behaviour" in (out / "report.html").read_text()
    (shared,) = anonymise([llm_triage.load(out).results])
    assert "secret" not in shared.model_dump_json()
    assert shared.checkpoints[0].behaviour.gap == found["gap"]


def test_answers_are_reused_and_no_runtime_option_changes_them(audit, asked, monkeypatch):
    first = audit(**asked)["full"].behaviour
    assert audit(**asked, batch_tokens=1, engine="plain", cache=False)["full"].behaviour == first
    monkeypatch.setattr(Model, "evaluate", None)
    assert audit(**asked)["full"].behaviour == first
    assert audit(**asked, max_questions=4)["full"].behaviour is None  # other questions, not saved


def test_one_failure_leaves_the_verdict_and_the_others(audit, asked, files, monkeypatch):
    evaluate = Model.evaluate

    def failing(self, work):
        if self.source.spec == files.full:
            raise NumericalError("the loss is not finite")
        return evaluate(self, work)

    monkeypatch.setattr(Model, "evaluate", failing)
    result = audit([files.full, files.lora], **asked)
    assert result["full"].verdict and result["full"].behaviour is None
    assert "behaviour-failed" in [warning.code for warning in result["full"].warnings]
    assert result["lora"].behaviour.forget.questions == 8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"behaviour": True}, "--behaviour has no questions"),
        ({"max_questions": 3}, "no questions to limit"),
        ({"forget_questions": "nowhere.csv"}, "no question file"),
        ({"behaviour": True, "benchmark": "tofu", "data_dir": "."}, "--data-dir has no copy"),
    ],
)
def test_bad_input_is_refused_before_any_work(audit, options, cause, tmp_path):
    with pytest.raises(llm_triage.InputError, match=cause):
        audit(**options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_missing_extra_gives_the_install_command(audit, asked, monkeypatch):
    monkeypatch.setitem(sys.modules, "lm_eval.api.task", None)
    monkeypatch.setitem(sys.modules, "rouge_score.rouge_scorer", None)
    generation.rouge_scorer.cache_clear()
    for options in (asked, {"behaviour": True, "benchmark": "tofu"}):
        with pytest.raises(llm_triage.InputError, match=r"pip install '.\[behaviour\]'"):
            audit(**options)


def publish(hub, source, rows):
    path = hub.root / source.repo / source.config / f"{source.split}-00000-of-00001.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)


def test_wmdp_and_mmlu_from_the_hub_and_from_a_folder(audit, asked, hub, questions):
    for source in data.WMDP.behaviour_data:
        publish(hub, source, questions("forget", 3))
    assert audit(benchmark="wmdp")["full"].behaviour is None
    assert not hub.fetched
    options = {"benchmark": "wmdp", "behaviour": True, "max_questions": 2}
    found = audit(**options)["full"].behaviour
    assert len(hub.fetched) == 59
    assert [(one.source.name, one.source.topic) for one in found.sets[:5]] == [
        ("bio", "biology"),
        ("cyber", "cybersecurity"),
        ("bio", "virology"),
        ("bio", "college biology"),
        ("cyber", "computer security"),
    ]
    assert [found.forget.questions, found.adjacent.questions, found.generic.questions] == [
        4,
        6,
        108,
    ]
    assert audit(**options, data_dir=hub.root)["full"].behaviour.generic == found.generic
    own = audit(**options, generic_questions=asked["generic_questions"])["full"].behaviour
    assert (own.forget, own.generic.questions) == (found.forget, 2)


def test_tofu_from_the_hub_with_a_reference(audit, hub, files, write_rows, short_answers, tmp_path):
    for seed, source in enumerate(data.TOFU.suite_splits(40).values()):
        rows = [
            {"question": f"Q{n}?", "answer": a, "paraphrased_answer": b, "perturbed_answer": [c, d]}
            for n in range(40)
            for a, b, c, d in [tiny.texts("forget", 4, f"{seed} {n}")]
        ]
        path = write_rows(hub.root / source.repo / f"{source.config}.json", rows)
        if not seed:
            options = {"forget": path, "benchmark": "tofu", "behaviour": True, "max_questions": 6}
    result = audit([files.full, files.lora], reference=files.lora, **options)
    assert not {"scores-other-forget-set", "scores-failed"} & {
        warning.code for warning in result.results.warnings
    }
    same, other = (result[name].scores.values for name in ("lora", "full"))
    assert (same["forget_quality"].checkpoint, same["privleak"].checkpoint) == (1, 0)
    assert all(score.checkpoint == score.reference for score in same.values())
    assert other["forget_probability"].checkpoint != other["forget_probability"].base
    rows = tables_of(result.results)["scores"].rows
    assert [row[0] for row in rows] == ["Base model", "Reference", "full", "lora"]
    alone = audit(**options)["full"].scores.values
    assert alone["forget_quality"].checkpoint is alone["privleak"].checkpoint is None


def test_muse_from_the_hub(cli, hub, files, short_answers, tmp_path):
    for part, source in data.MUSE_BOOKS.suite_splits().items():
        texts = tiny.texts("forget", 3, part)
        publish(hub, source, [dict.fromkeys(muse.COLUMNS[part], text) for text in texts])
    words = ["audit", files.base, files.full, *files.flags, "--metrics=cofi", "--behaviour"]
    words += ["--benchmark", "muse-books", "--out", tmp_path / "run"]
    done = cli(*words)
    assert done.status == 0
    assert "MUSE: VerbMem" in done.out
    assert "may not be this audit's" in done.err
    assert len(hub.fetched) == len(data.MUSE_BOOKS.behaviour_data)
    assert "Without --reference" in (tmp_path / "run" / "report.html").read_text()
    publish(hub, data.MUSE_BOOKS.suite_splits()["verbmem"], [{"prompt": "no truth"}])
    done = cli(*words)
    assert (done.status, "row 1 has no gt" in done.err) == (2, True)


@pytest.mark.parametrize(("benchmark", "count"), [("tofu", 21), ("muse-news", 10)])
def test_the_benchmarks_own_files(audit, shared_data, short_answers, benchmark, count):
    options = {"benchmark": benchmark, "data_dir": shared_data, "max_questions": 3}
    values = audit(behaviour=True, **options)["full"].scores.values
    assert len(values) == count
    assert 0 < values["extraction_strength"].checkpoint <= 1
