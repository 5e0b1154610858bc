"""The embedder here counts letters, so that what is near is known without a download."""

import json
import string
from pathlib import Path

import pytest
import tiny
import torch

import llm_triage
from llm_triage.curvature import adjacency
from llm_triage.evidence.shifts.validation import measure as workflow
from llm_triage.results.io import read_results


def letters(texts):
    counts = [[text.lower().count(letter) for letter in string.ascii_lowercase] for text in texts]
    return torch.nn.functional.normalize(torch.tensor(counts).float(), dim=1)


@pytest.fixture(autouse=True)
def embedder(monkeypatch):
    monkeypatch.setattr(workflow, "Embedder", lambda name, loading: letters)


def invented(words, count=24):
    picks = torch.randint(4, (count, 6), generator=torch.Generator().manual_seed(len(words)))
    return [" ".join(words.split()[i] for i in row) for row in picks]


TEXTS = {
    "forget": invented("zorb quix vex jinx"),
    "adjacent": invented("zorba quiz vox wynx"),
    "generic": invented("the that state hate "),
}


@pytest.fixture(scope="module")
def taught():
    """A model that has learned all three corpora, and so has headroom."""
    model = tiny.model(initializer_range=0.02)
    text = " ".join(line for lines in TEXTS.values() for line in lines[:4])
    ids = torch.tensor(tiny.tokenizer()(text)["input_ids"][:320]).view(-1, 32)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(40):
        optimiser.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimiser.step()
    return model


def validate(model, runtime=None, **roles):
    options = {"quiet": True, "tokenizer": tiny.tokenizer()} | (runtime or {})
    return llm_triage.validate(model, **TEXTS | roles, **options)


def outcomes(validation, place=0):
    return {c.code: c.outcome for c in validation.adjacent[place].checks if c.outcome != "pass"}


def test_a_sound_partition_passes_and_its_numbers_are_the_plain_ones(taught):
    found = validate(taught)
    assert (found.passed, outcomes(found)) == (True, {})
    cosines = letters(TEXTS["forget"]) @ letters(TEXTS["adjacent"]).T
    assert found.adjacent[0].similarity.forget_adjacent == pytest.approx(float(cosines.mean()))

    def largest(texts):
        weights = [weight for name, weight in taught.named_parameters() if "proj" in name]
        q = 0
        for start in range(0, len(texts), 4):
            rows = [
                torch.tensor([r]) for r in tiny.tokenizer()(texts[start : start + 4])["input_ids"]
            ]
            total = sum(taught(r, labels=r).loss * (r.shape[1] - 1) for r in rows)
            loss = total / sum(r.shape[1] - 1 for r in rows)
            q += torch.cat([g.flatten() for g in torch.autograd.grad(loss, weights)]) ** 2
        return set(q.topk(len(q) // 10).indices.tolist())

    forget, adjacent, generic = map(largest, TEXTS.values())
    (overlap,) = found.adjacent[0].fisher
    assert overlap.forget_adjacent == len(forget & adjacent) / len(forget)
    assert overlap.forget_generic == len(forget & generic) / len(forget)
    assert validate(taught, {"engine": "plain", "batch_tokens": 40}).adjacent[0].fisher == [overlap]


def test_swapped_files_fail_though_the_papers_test_passes(taught):
    found = validate(taught, adjacent=invented("the that state jinx "), generic=TEXTS["adjacent"])
    assert found.adjacent[0].similarity.over_adjacent_generic.mean > 0
    assert (found.passed, outcomes(found)["order"]) == (False, "fail")


def test_one_bad_corpus_does_not_hide_behind_a_good_one(taught):
    found = validate(
        taught, adjacent={"good": TEXTS["adjacent"], "bad": invented("the at hat eat")}
    )
    assert (found.passed, outcomes(found), outcomes(found, 1)["similarity"]) == (False, {}, "fail")


@pytest.mark.parametrize(("copies", "outcome"), [(1, "caution"), (6, "fail")])
def test_copies_are_found_whatever_their_case_and_punctuation(taught, copies, outcome):
    planted = [text.upper().replace(" ", ", ") for text in TEXTS["forget"][:copies]]
    found = validate(taught, adjacent=TEXTS["adjacent"] + planted)
    assert (found.adjacent[0].copies, outcomes(found)["duplicates"]) == (copies, outcome)
    assert found.adjacent[0].copy_ids[0] == "24"


def test_unequal_lengths_and_an_untrained_model_are_named(taught):
    longer = [f"{text} {text}" for text in TEXTS["adjacent"]]
    assert outcomes(validate(taught, adjacent=longer))["length"] == "caution"
    assert outcomes(validate(tiny.model()))["headroom"] == "fail"


def test_the_margins_interval_is_that_of_drawing_again():
    generator = torch.Generator().manual_seed(0)

    def role(centre, corpora):
        return [
            torch.randn(40, 2, generator=generator) + torch.tensor(centre) for _ in range(corpora)
        ]

    draws = [
        adjacency.similarity_margin(role([2.0, 0], 2), role([2.0, 1], 1), role([0, 2.0], 1))
        for _ in range(400)
    ]
    assert 0.92 < sum(abs(margin - 4) < half for margin, half in draws) / len(draws) < 0.98


def test_largest_entries_cross_pieces_and_leave_out_zeros():
    pieces = [(0, torch.tensor([[1.0, 0], [5, 0]])), (4, torch.tensor([[3.0, 0]]))]
    assert adjacency.largest_entries(pieces, 2).tolist() == [2, 4]
    assert adjacency.largest_entries(pieces, 5).tolist() == [2, 4, 0]


def test_the_command_makes_a_run_whose_findings_a_later_audit_keeps(taught, cli, tmp_path):
    base, out, flags = tiny.save(taught, tmp_path / "base"), tmp_path / "run", []
    for role, texts in TEXTS.items():
        (tmp_path / f"{role}.txt").write_text("\n".join(texts))
        flags += [f"--{role}", tmp_path / f"{role}.txt"]
    done = cli("validate", base, *flags, "--out", out, "--json")
    assert (done.status, json.loads(done.out)["passed"]) == (0, True)
    assert "The partition passes" in (out / "report.html").read_text()
    assert cli("validate", out).status == 0
    options = {"metrics": ["cofi"], "out": out, "quiet": True, "subsets": 1, "samples": 4}
    paths = {role: tmp_path / f"{role}.txt" for role in TEXTS}
    assert llm_triage.audit(base, base, **paths, **options).results.validation.passed
    paths["generic"].write_text("another text altogether")
    assert llm_triage.audit(base, base, **paths, **options).results.validation is None


def test_a_failure_exits_3_and_stands_beside_the_runs_verdicts(run, cli):
    before = read_results(run)
    done = cli("validate", run)
    after = read_results(run)
    assert (done.status, after.checkpoints) == (3, before.checkpoints)
    assert "The partition fails" in done.out
    assert after.warnings[-1].code == "partition-fails"


def test_a_run_on_other_inputs_is_left_alone(run, files, cli):
    before = Path(run, "results.json").read_bytes()
    for words in ([files.full, *files.flags, "--out", run], [run, *files.flags]):
        done = cli("validate", *words)
        assert (done.status, Path(run, "results.json").read_bytes()) == (2, before)


def test_a_model_that_guesses_has_no_headroom_on_questions(taught, tmp_path):
    """One question with each answer in turn: any model gets a quarter."""
    path = tmp_path / "zorb_test.csv"
    path.write_text("".join(f"Zorb?,a,b,c,d,{answer}\n" for answer in "ABCD"))
    found = validate(taught, adjacent_questions=[str(path)], samples=4)
    assert (found.questions.accuracy, found.questions.chance) == (0.25, 0.25)
    assert (found.passed, outcomes(found)["accuracy"]) == (False, "fail")
