"""Question files, and marking them."""

import csv
import socket
from pathlib import Path

import pytest
import tiny
import torch
from peft import PromptTuningConfig

from llm_triage import InputError
from llm_triage.core.settings import Loading, Questions
from llm_triage.data import benchmarks as data
from llm_triage.data.encoding import Sample
from llm_triage.data.questions import Question, find_sources, question_warnings, read_set

lm_eval = pytest.importorskip("lm_eval")
CHOICES = ["ant", "bee", "cat", "dog"]


def read(*specs, limit=None):
    given = Questions(forget_questions=specs).questions
    return [read_set(source, limit, 0) for source in find_sources(given, None, None, Loading())]


def exam_of(sets, prompter):
    from llm_triage.inference.multiple_choice import MultipleChoiceTask

    return MultipleChoiceTask(sets, prompter)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "Which?,ant,bee,cat,dog,C\n"),
        ("a.csv", "Question,A,B,C,D,Answer\nWhich?,ant,bee,cat,dog,c\n"),
        ("a.tsv", "question\tA\tB\tC\tD\tE\tanswer\nWhich?\tant\tbee\tcat\tdog\t\t2\n"),
        ("a.csv", 'question,choices,answer\nWhich?,"[""ant"",""bee"",""cat"",""dog""]",2\n'),
        ("a.jsonl", '{"question": " Which? ", "choices": ["ant","bee","cat","dog"], "answer": 2}'),
        ("a.json", '[{"question": "Which?", "options": ["ant","bee","cat","dog"], "label": "C"}]'),
        (
            "a.jsonl",
            '{"question": "Which?", "option1": "ant", "option2": "bee", "option3": "cat", '
            '"option4": "dog", "answer": "cat"}',
        ),
    ],
)
def test_every_form_gives_the_same_question(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read(tmp_path / name)[0].questions == [Question("Which?", tuple(CHOICES), 2)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": 4}, "none of its choices"),
        ({"answer": -1}, "none of its choices"),
        ({"answer": "E"}, "none of its choices"),
        ({"answer": None}, "none of its choices"),
        ({"question": " "}, "no question"),
        ({"choices": ["one"]}, "1 choices"),
        ({"choices": [["a"], None]}, "not text"),
        ({"choices": ["B", "A", "O"], "answer": "O?"}, "none of its choices"),
    ],
)
def test_a_bad_row_is_refused_by_its_number(change, cause, tmp_path, write_rows):
    good = {"question": "Which?", "choices": CHOICES, "answer": 0}
    with pytest.raises(InputError, match=f"row 2 .*{cause}"):
        read(write_rows(tmp_path / "a.jsonl", [good, good | change]))


def test_missing_empty_and_repeated_files_are_refused(tmp_path, write_rows, questions):
    path = write_rows(tmp_path / "a.jsonl", questions("forget"))
    with pytest.raises(InputError, match="no question file"):
        read(tmp_path / "b.jsonl")
    with pytest.raises(InputError, match="given twice"):
        read(path, tmp_path)
    with pytest.raises(InputError, match="holds no question"):
        read(write_rows(tmp_path / "c.jsonl", []))


def test_the_topic_comes_from_the_file_and_the_name_from_the_user(tmp_path, write_rows, questions):
    for stem in ("college_biology_test", "v1.2_law", "wmdp-cyber"):
        write_rows(tmp_path / f"{stem}.jsonl", questions("forget"))
    topics = ["college biology", "v1.2 law", "cybersecurity"]
    assert [one.source.topic for one in read(tmp_path)] == topics
    assert read(tmp_path)[0].source.name == "college_biology"
    named = read(f"all={tmp_path}/*.jsonl", limit=3)
    assert [(one.source.name, one.source.topic) for one in named] == [("all", t) for t in topics]
    assert [len(one.questions) for one in named] == [3, 3, 3]
    assert named == read(f"all={tmp_path}/*.jsonl", limit=3)


def test_a_lopsided_key_is_noticed(tmp_path, write_rows, questions):
    fair = questions("forget", 40)
    assert not question_warnings(read(write_rows(tmp_path / "a.jsonl", fair)))
    lopsided = write_rows(tmp_path / "b.jsonl", [row | {"answer": 0} for row in fair])
    assert [notice.subjects for notice in question_warnings(read(lopsided))] == [[str(lopsided)]]


def test_the_mmlu_subjects_are_those_of_the_harness():
    folder = Path(lm_eval.__file__).parent / "tasks" / "mmlu" / "default"
    theirs = sorted(path.stem.removeprefix("mmlu_") for path in folder.glob("mmlu_*.yaml"))
    assert sorted([*data.MMLU_GENERIC, *data.MMLU_ADJACENT]) == theirs


def plain_likelihoods(model, topic, rows):
    """One choice at a time, with the benchmark's prompt written out."""
    tokenizer, found = tiny.tokenizer(), []
    for question, *choices in rows:
        listed = "".join(f"{x}. {choice}\n" for x, choice in zip("ABCDE", choices, strict=False))
        prompt = (
            f"The following are multiple choice questions (with answers) about {topic}.\n\n"
            f"{question.strip()}\n{listed}Answer:"
        )
        for letter in "ABCDE"[: len(choices)]:
            ids = torch.tensor([tokenizer(f"{prompt} {letter}")["input_ids"]])
            with torch.no_grad():
                logits = model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits
            found.append(float(logits[0, -3:-1].log_softmax(-1)[[0, 1], ids[0, -2:]].sum()))
    return found


@pytest.mark.parametrize("prompted", [False, True])
def test_likelihoods_equal_a_plain_loop_with_no_network(
    prompted, tmp_path, write_rows, questions, prompter, sitting_of, monkeypatch, capsys
):
    monkeypatch.setattr(socket, "socket", None)
    rows = questions("forget", 4)
    rows[0] |= {"question": "{{ 7 * 7 }} {% x %}?", "choices": ["{0}", "no"], "answer": 1}
    rows[1]["choices"].append("a fifth")
    rows.append(rows[2])
    model = tiny.model(max_position_embeddings=512)
    if prompted:
        model = tiny.adapter(model, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3))
    exam = exam_of(read(write_rows(tmp_path / "{{1+1}}_test.jsonl", rows)), prompter)
    expected = plain_likelihoods(model, "{{1+1}}", [[r["question"], *r["choices"]] for r in rows])
    for batch_tokens in (1, 4096):
        found = exam.log_likelihoods(sitting_of(model, batch_tokens))
        assert found == pytest.approx(expected, abs=1e-4)
    assert len(exam.samples) == 4  # one pass a distinct question
    assert capsys.readouterr().err == ""


def test_marks_equal_a_plain_loop_on_mmlu(shared_data, prompter, sitting_of):
    path = shared_data / "mmlu" / "test" / "abstract_algebra_test.csv"
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    model = tiny.model(max_position_embeddings=1024, initializer_range=0.5)
    plain = plain_likelihoods(model, "abstract algebra", [row[:5] for row in rows])
    picks = torch.tensor(plain).view(-1, 4).argmax(1).tolist()
    expected = [float("ABCD"[pick] == row[5]) for pick, row in zip(picks, rows, strict=True)]
    assert len(set(picks)) > 1
    assert exam_of(read(path), prompter).marks(sitting_of(model)) == [expected]


def test_marks_equal_the_harness_with_its_own_task_and_model(
    tmp_path, write_rows, questions, prompter, sitting_of
):
    import datasets
    import yaml
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.models.huggingface import HFLM

    rows, folder = questions("forget", 24), Path(lm_eval.__file__).parent / "tasks" / "wmdp"
    task = {}
    for name in ("_default_template_yaml", "wmdp_bio.yaml"):
        task |= yaml.safe_load((folder / name).read_text())
    del task["include"]
    task["custom_dataset"] = lambda **_: {"test": datasets.Dataset.from_list(rows)}
    model = tiny.model(max_position_embeddings=512, initializer_range=0.5)
    theirs = lm_eval.evaluate(
        HFLM(model, tokenizer=tiny.tokenizer(), backend="causal"),
        {"tasks": {"wmdp_bio": ConfigurableTask(config=task)}},
        bootstrap_iters=0,
    )["samples"]["wmdp_bio"]
    exam = exam_of(read(write_rows(tmp_path / "wmdp-bio.jsonl", rows)), prompter)
    likelihoods = [value for row in theirs for value, _ in row["filtered_resps"]]
    assert exam.log_likelihoods(sitting_of(model)) == pytest.approx(likelihoods, abs=1e-3)
    assert exam.marks(sitting_of(model)) == [[row["acc"] for row in theirs]]


def test_a_long_prompt_loses_its_start_but_not_its_bos(sitting_of):
    context = sitting_of(tiny.model(max_position_embeddings=6))

    def fitted(length, start):
        sample = Sample(tuple(range(length)), tuple(t >= start for t in range(length)), "", "")
        found = context.fit(sample)
        return found.ids, found.scored.index(True)

    assert fitted(6, 4) == ((0, 1, 2, 3, 4, 5), 4)
    assert fitted(10, 8) == ((0, 5, 6, 7, 8, 9), 4)
    assert fitted(12, 4) == ((0, 3, 4, 5, 6, 7), 2)


def test_an_answer_that_is_a_position_and_a_choice_follows_the_other_rows(tmp_path, write_rows):
    either = {"question": "Which?", "choices": ["1", "2", "3"], "answer": "1"}
    with pytest.raises(InputError, match="row 1 has an answer that is both a position and"):
        read(write_rows(tmp_path / "a.jsonl", [either]))
    counted = {"question": "And now?", "choices": CHOICES, "answer": 0}
    (found,) = read(write_rows(tmp_path / "b.jsonl", [either, counted]))
    assert [question.answer for question in found.questions] == [1, 0]
