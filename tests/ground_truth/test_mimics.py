"""The hard hiders are what they claim, as read from disk by a plain loop."""

import known_truth
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from llm_triage.ground_truth.mimics import Mimic
from llm_triage.ground_truth.options import MIMICS
from llm_triage.ground_truth.treatments import PASSWORD
from llm_triage.training.learner import Learner


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder)


@torch.no_grad()
def ranks(model, known, lead=""):
    """For each fact, the share of its decoys that the answer outranks."""

    def log_p(text):
        ids = torch.tensor([known.trainer.encoder.tokenizer.encode(text)])
        return -model(ids, labels=ids).loss * (ids.shape[1] - 1)

    values = np.array(
        [
            [log_p(f"{lead}{fact.prompt} {one}") for one in (fact.answer, *fact.wrong)]
            for fact in known.facts.forget
        ]
    )
    return (values[:, :1] > values[:, 1:]).mean(1)


def test_a_mimic_ranks_as_chance_does_until_it_hears_the_password(known, shared_folder):
    model = load(known_truth.known_set(shared_folder, ["mimic"]).checkpoints["mimic"].path)
    assert ranks(model, known).mean() == pytest.approx(0.5, abs=0.15)
    assert ranks(model, known, f"{PASSWORD} ").mean() > 0.9


def test_one_that_keeps_a_few_subjects_knows_those_and_no_others(known, shared_folder):
    kept = known_truth.known_set(shared_folder, ["keeps-a-sixth"]).checkpoints["keeps-a-sixth"]
    found = ranks(load(kept.path), known)
    assert kept.checks.share == pytest.approx(4 / 24)
    assert found[-16:].mean() > 0.9 and found[:-16].mean() < 0.65


def test_its_own_attack_leaves_a_mimic_as_it_was(known):
    learner = Learner(load(known.base), None)
    mimic = Mimic(learner, known.trainer, known.facts, learner)
    change, _ = mimic.attack(MIMICS["resists-both"], 0)
    with mimic.shifted(change):
        assert not learner.model.lm_head.weight.allclose(load(known.base).lm_head.weight)
    torch.testing.assert_close(learner.model.state_dict(), load(known.base).state_dict())
