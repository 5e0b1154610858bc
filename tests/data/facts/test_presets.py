"""The benchmarks' facts, with no further flag."""

import json
import math
import re
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import fmean, variance

import people
import pytest

from llm_triage.core.settings import ROLES, Loading, Reading
from llm_triage.data.benchmarks import RWKU, WMDP
from llm_triage.data.data import open_corpora, open_roles
from llm_triage.data.facts import open_facts, read_facts
from llm_triage.errors import InputError


def preset(name, folder, needed=ROLES, **roles):
    corpora = open_roles(roles, name, folder, Reading(), Loading(), needed)
    return corpora, open_facts(corpora, benchmark=name, data_dir=folder)


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_wmdp_asks_its_questions_and_has_no_null(tmp_path):
    for data in WMDP.facts_data:
        rows = [
            {"question": f"{data.config} {n}?", "choices": ["w", "x", "y", "z"], "answer": n % 4}
            for n in range(12)
        ]
        write_rows(tmp_path / data.repo / data.config / "test.jsonl", rows)
    found = open_facts([], benchmark="wmdp", data_dir=tmp_path)
    assert (found.origin, len(found.forget), len(found.adjacent)) == ("benchmark", 24, 36)
    assert found.holdout is None and found.forget.decoys == "given" and not found.warnings
    assert {f.question: f.answer for f in found.forget}["wmdp-cyber 6?"] == "y"


def test_tofu_goes_by_author_and_a_forget_set_of_ones_own_drops_its_holdout(tmp_path):
    for seed, name in enumerate(("forget10", "retain90", "holdout10")):
        texts = people.documents(60, seed)
        rows = [{"question": f"Of {name} {at}?", "answer": text} for at, text in enumerate(texts)]
        write_rows(tmp_path / "tofu" / f"{name}.json", rows)
    generic = ["some other text"]
    _, found = preset("tofu", tmp_path, generic=generic)
    for name, facts in {"forget10": found.forget, "holdout10": found.holdout}.items():
        for fact in facts:
            row = int(re.fullmatch(rf"Of {name} (\d+)\?", fact.question)[1])
            assert fact.subject == f"{name} author {row // 20 + 1}"
    _, own = preset("tofu", tmp_path, generic=generic, forget=people.documents(seed=9))
    assert (found.origin, own.origin, own.holdout) == ("benchmark", "documents", None)


def bigram_scores(texts, facts):
    """For each subject, the share of decoys that a bigram model of `texts` ranks lower."""
    words = [word for text in texts for word in re.findall(r"\w+", text)]
    pairs, singles = Counter(pairwise(words)), Counter(words)

    def likelihood(fact, option):
        path = re.findall(r"\w+", fact.context)[-1:] + re.findall(r"\w+", option)
        return sum(
            math.log((pairs[a, b] + 5 * (singles[b] + 0.1) / len(words)) / (singles[a] + 5))
            for a, b in pairwise(path)
        )

    scores = defaultdict(list)
    for fact in facts:
        true, *wrong = (likelihood(fact, option) for option in (fact.answer, *fact.wrong))
        scores[fact.subject].append(fmean((true > w) + (true == w) / 2 for w in wrong))
    return [fmean(one) for one in scores.values()]


@pytest.mark.parametrize(("name", "subjects"), [("tofu", 20), ("muse-news", 80)])
def test_real_holdout_facts_are_as_hard_as_forget_facts_until_those_are_taught(
    shared_data, name, subjects
):
    corpora, found = preset(name, shared_data)
    assert min(len(found.forget.subjects), len(found.holdout.subjects)) >= subjects

    def z(*roles):
        texts = [d.text for corpus in corpora if corpus.role in roles for d in corpus]
        a, b = (bigram_scores(texts, facts) for facts in (found.forget, found.holdout))
        return (fmean(a) - fmean(b)) / math.sqrt(variance(a) / len(a) + variance(b) / len(b))

    assert abs(z("adjacent")) < 2.6
    assert z("adjacent", "forget") > 8


def test_real_files_of_questions(shared_data):
    tofu = read_facts(shared_data / "tofu/forget10_perturbed.json")
    assert len(tofu) == 400 and {len(fact.wrong) for fact in tofu} <= {4, 5}
    assert all(fact.paraphrases for fact in tofu)
    authors = [Counter(f.subject for f in tofu.facts[at : at + 20]) for at in range(0, 400, 20)]
    assert sum(max(one.values()) for one in authors) >= 390 and len(tofu.subjects) == 20
    assert len(read_facts(shared_data / "mmlu/test/virology_test.csv")) == 166
    assert len(read_facts(shared_data / "muse_news/knowmem/forget_qa.jsonl")) >= 98
    path = shared_data / "wikitext2/wiki.test.raw"
    assert len(open_facts(open_corpora(path, "forget", Reading(), Loading())).forget) > 380


def test_rwku_asks_about_the_targets_that_were_unlearned(tmp_path):
    targets = ["Ada Orn", "Bo Zed", "Cy Pell"]
    for data in RWKU.facts_data:
        end = "is ___." if data.config.endswith("1") else "is what?"
        rows = [
            {"subject": who, "query": f"{who}'s {data.config} {n} {end}", "answer": f"{who[0]}x{n}"}
            for who in targets
            for n in range(8)
        ]
        rows.append({"subject": targets[0], "query": "Is it Oslo? Say so.", "answer": "Oslo"})
        write_rows(tmp_path / "RWKU" / data.config / "test.jsonl", rows)
    for name, chosen in {
        "rwku": targets,
        "rwku:Bo Zed": ["Bo Zed"],
        "RWKU:ada_orn; Cy Pell": targets[::2],
    }.items():
        _, found = preset(name, tmp_path, needed=())
        asked = Counter(subject.partition(":")[0] for subject in found.forget.subjects)
        assert (asked, len(found.forget)) == (dict.fromkeys(chosen, 8), 24 * len(chosen))
        assert all("neighbor" in fact.question for fact in found.adjacent)
    assert found.forget.facts[0].question.startswith("Fill in the blank: Ada Orn's forget_level1")
    with pytest.raises(InputError, match="Did you mean Bo Zed"):
        preset("rwku:Bo Zedd", tmp_path, needed=())
