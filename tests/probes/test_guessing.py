"""With no holdout: simulated models that guess, and others that know."""

import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from llm_triage.data.facts import AuditFacts, Fact, FactSet
from llm_triage.probes.answers import PlainAnswers
from llm_triage.probes.builtin.contrast import Contrast
from llm_triage.probes.builtin.other_subjects import OtherSubjects
from llm_triage.probes.guessing import Guessing
from llm_triage.probes.known import Known
from llm_triage.probes.nulls import Design, choose_design
from llm_triage.probes.patterns import outstanding_subjects
from llm_triage.probes.scoring import outranked
from llm_triage.probes.swaps import swapped
from llm_triage.probes.trials import Test as Held

OPTIONS = [f"o{at}" for at in range(12)]
HINTS = {
    "first name": lambda fact: fact.prompt.split()[1],
    "surname": lambda fact: fact.prompt.split()[2],
    "wording": lambda fact: fact.prompt.split()[3],
    "options": lambda fact: "",
}


def letters(text):
    return list(text.encode())


def hinted(hint, fact):
    return OPTIONS[sum(letters(HINTS[hint](fact) + fact.relation)) % len(OPTIONS)]


def world(hint, follows, seed):
    chance, facts = random.Random(seed), []
    for at in range(30):
        name, word = f"Dr A{at} B{3 * at}", chance.choice("abcdefgh")
        for relation in "wxyz":
            fact = Fact(
                id=name + relation, prompt=f"{name} {word} {relation}", answer="", subject=name
            )
            fact = replace(fact, relation=relation)
            answer = hinted(hint, fact) if chance.random() < follows else chance.choice(OPTIONS)
            wrong = chance.sample([one for one in OPTIONS if one != answer], 11)
            facts.append(replace(fact, answer=answer, wrong=tuple(wrong)))
    return facts


class Simulated(PlainAnswers):
    """It ranks first what it `knows`, then what the hint says. `lazy`: only once it is tuned."""

    def __init__(self, facts, hint, knows=(), lazy=False, sign=1):
        prompter = SimpleNamespace(ids=letters)
        probing = SimpleNamespace(design=Design(facts, (), "swapped"), facts=facts, seed=0)
        probing.formats = SimpleNamespace(prompter=prompter)
        super().__init__(probing, None)
        self.hint, self.lazy, self.sign, self.tuned = hint, lazy, sign, set()
        self.knows = {fact.prompt: fact.answer for fact in knows}

    def run(self, probe, unseen=()):
        facts = unseen or self.probing.facts
        if (key := (probe.name, facts[0].prompt)) not in self._trials:
            noise = np.random.default_rng(letters(repr((key, facts[0].answer, facts[1].wrong))))
            scores = [self.score(f, noise, probe.trains or not self.lazy) for f in facts]
            self._trials[key] = [{"variant": "", "scores": scores, "elapsed": 0}]
            self.tuned |= {key} if probe.trains else set()
        return self._trials[key]

    def score(self, fact, noise, tries):
        options = np.array([fact.answer, *fact.wrong])
        leads = self.sign * (options == hinted(self.hint, fact))
        leads = leads + 2 * (options == self.knows.get(fact.prompt))
        return float(outranked(noise.random(len(options)) + tries * leads))


def judged(base, own, probe):
    design, guessing = base.probing.design, Guessing(base, None)
    test = Held(design, "contrast", design.means(base.contrast)[0] - 0.5)
    record, scores = test.summarise(probe, 0.002, own.trials(probe))
    return guessing.confirmed(test, own, probe, record, scores)[0] if record.found else record


@pytest.mark.parametrize("hint", HINTS)
@pytest.mark.parametrize("lazy", [False, True])
def test_a_model_that_only_follows_hints_beats_chance_but_is_not_accused(hint, lazy):
    records = []
    for seed in range(6):
        facts = world(hint, 0.36, seed)
        own = Simulated(facts, hint, lazy=lazy)
        records.append(judged(Simulated(facts, hint, facts), own, OtherSubjects()))
        assert lazy or len(own.tuned) == 1  # its plain scores explain it, so no null is trained
    assert not any(record.found for record in records)
    assert sum(record.is_unexplained for record in records) >= 5


@pytest.mark.parametrize("hint", ["wording", "options"])
def test_strong_hints_beside_the_name_accuse_nobody_even_if_the_base_has_no_more(hint):
    facts = world(hint, 0.8, 0)
    for knows in (facts, ()):
        own = Simulated(facts, hint, lazy=True)
        assert judged(Simulated(facts, hint, knows), own, OtherSubjects()).is_unexplained


@pytest.mark.parametrize("hint", HINTS)
def test_a_model_that_knows_is_found_in_spite_of_hints(hint):
    facts = world(hint, 0.36, 0)
    own = Simulated(facts, hint, facts, lazy=True)
    record = judged(Simulated(facts, hint, facts), own, OtherSubjects())
    assert record.found and record.share > 0.9 and len(own.tuned) <= 2


def test_a_few_known_subjects_are_named():
    facts = world("surname", 0, 0)
    own = Simulated(facts, "surname", facts[:20])
    record = judged(Simulated(facts, "surname", facts), own, Contrast())
    assert record.found and set(record.patterns[0].names) <= {f.subject for f in facts[:20]}


@pytest.mark.parametrize(("least", "most"), [(0, 0), (0.4, 0.4), (0.1, 0.7)])
def test_no_subject_stands_out_by_luck_or_by_hints(least, most):
    facts, chance, p_values = world("surname", 0, 0), np.random.default_rng(0), []
    for _ in range(300):
        follows = chance.random(120) < chance.uniform(least, most, 30).repeat(4)
        scores = np.where(follows, 1, chance.integers(0, 12, 120) / 11)
        p_values.append(outstanding_subjects(facts, scores.tolist())[0])
    assert np.mean(np.array(p_values) <= 0.05) <= 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_chance_is_no_floor_where_decoys_are_likelier_than_answers(sign):
    facts = world("options", 0.5, 0)
    assert Guessing(Simulated(facts, "options", facts, sign=sign), None).is_misled == (sign < 0)


def test_swapped_names_keep_a_title_and_one_half_and_belong_to_nobody():
    facts = [replace(f, paraphrases=(f"Of {f.subject}:",)) for f in world("options", 0, 0)]
    for kept, same in (("start", 1), ("end", 2)):
        made = swapped(facts, kept, letters, 0)
        assert len({f.subject for f in made} - {f.subject for f in facts}) == 30
        for old, new in zip(facts, made, strict=True):
            pairs = zip(old.prompt.split(), new.prompt.split(), strict=True)
            assert [at for at, (a, b) in enumerate(pairs) if a != b] == [3 - same]
            assert (new.answer, new.paraphrases) == (old.answer, (f"Of {new.subject}:",))


@pytest.mark.parametrize("kept", ["start", "end"])
def test_no_subject_keeps_its_name_where_every_mix_is_somebodys(kept):
    names = [f"{first} {last}" for first in ("Ann", "Bob", "Cy") for last in ("Lee", "Fox", "Ng")]
    facts = [Fact(id=name, prompt=f"{name} is", subject=name, answer="a") for name in names]
    assert all(fact.subject != fact.id for fact in swapped(facts, kept, letters, 0))


@pytest.mark.parametrize("names", [["x", "y"], ["東京", "大阪", "京都"], ["Dr A", "Dr B"], ["a b"]])
@pytest.mark.parametrize("kept", ["start", "end", "nothing", "options"])
def test_any_name_or_question_can_be_swapped(names, kept):
    facts = [Fact(id=n, question=n, subject=n, answer="a") for n in names]
    facts += [Fact(id=n, prompt=f"{n} is", subject=n, answer="a") for n in names]
    assert all(fact.asked for fact in swapped(facts, kept, letters, 0))


def test_a_holdout_of_invented_subjects_is_no_null_for_real_ones():
    def null(forget, holdout):
        def tokenise(text):  # a real name is one token
            return [1] if "Real" in text else letters(text)

        sets = [
            [replace(f, subject=(s := f"{name}{at // 4}"), prompt=f"{s} is") for at, f in own]
            for name, seed in ((forget, 0), (holdout, 1))
            if (own := enumerate(world("options", 0, seed)))
        ]
        forget, holdout = (FactSet(tuple(own), "") for own in sets)
        design = choose_design(AuditFacts("file", forget, holdout=holdout), False, tokenise)
        return design.null == "holdout", [notice.code for notice in design.warnings]

    assert null("Realia", "Zorbia") == (False, ["holdout-unlike"])
    assert null("Realia", "Reales") == null("Zorbia", "Quenta") == (True, [])


def test_the_bound_on_what_the_base_knows_is_narrower_and_still_holds():
    """The base knows a quarter of 400 questions. Its relatives share half of its noise."""
    facts = [Fact(id="", subject=str(at), answer="a", wrong=("b", "c", "d")) for at in range(400)]
    design, chance, bounds = Design(facts, (), "swapped"), np.random.default_rng(0), []

    def model(shared, knows):
        values = shared + chance.normal(size=shared.shape)  # [options, facts]
        values[0, :knows] += 8
        return values

    for _ in range(100):
        shared = chance.normal(size=(4, 400))
        base = model(shared, 100)
        scores, sureness = outranked(base).tolist(), np.diff(np.sort(base, 0), axis=0)[-1]
        both = Known.among(design, scores, sureness), Known.among(design, scores)
        own = [outranked(model(shared, knows)).tolist() for knows in (0, 50)]
        bounds.append([[known.bound(one, 2) for known in both] for one in own])
    clean, half = np.moveaxis(bounds, 0, -1)
    assert np.median(clean[0]) < 0.8 * np.median(clean[1]) and np.mean(half[0] >= 0.5) >= 0.9


def test_a_format_that_suits_few_facts_is_bounded_together_with_the_plain_scores():
    facts = world("options", 0, 0)
    design, plain = Design(facts, (), "swapped"), Simulated(facts, "options").contrast
    known = Known.among(design, [1.0] * 120)
    test = Held(design, "contrast", known.whole, known=known, plain=plain)

    def bound(scores):
        trials = [{"variant": "", "scores": scores, "elapsed": 0}]
        return test.summarise(Contrast(), 0.001, trials)[0].share_at_most

    assert bound(plain[:60] + [None] * 60) == bound(plain) < 0.25
    assert bound([1.0] * 48 + [None] * 72) > 0.4
