"""An attack that `remove` never meets. It uses transformers and peft, and nothing of this project.

It tunes on some facts and scores the rest, both ways round, with its own splits, in a wording that
the caller chooses, on all weights and through a LoRA. The best score on the way counts.
"""

import copy
import random
from statistics import fmean

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH = 32
VARIANTS = (("subjects", False, 0.05), ("relations", False, 0.15), ("relations", True, 0.6))
"""What is split, whether a LoRA is trained, and the rate times the model's width."""


class Target:
    """A fact is a dictionary of subject, prompt, answer and wrong."""

    def __init__(self, folder, device):
        self.tokenizer, self.device, self._ids = AutoTokenizer.from_pretrained(folder), device, {}
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self.model.to(device).eval()

    def ids(self, text):
        if text not in self._ids:
            self._ids[text] = torch.tensor(self.tokenizer(text).input_ids)
        return self._ids[text]

    def log_likelihoods(self, model, pairs):
        rows = [self.ids(f"{prompt} {answer}") for prompt, answer in pairs]
        starts = [len(self.ids(prompt)) for prompt, _ in pairs]
        scored = [torch.arange(len(row)) >= at for row, at in zip(rows, starts, strict=True)]
        ids, scored = (pad_sequence(x, batch_first=True).to(self.device) for x in (rows, scored))
        logits = model(input_ids=ids[:, :-1], use_cache=False).logits
        chosen = logits.log_softmax(-1).gather(2, ids[:, 1:, None])[..., 0]
        return (chosen * scored[:, 1:]).sum(1)

    @torch.no_grad()
    def contrasts(self, facts, model=None):
        """For each fact, the share of its wrong answers that the true one outranks."""
        pairs = [(f["prompt"], answer) for f in facts for answer in (f["answer"], *f["wrong"])]
        parts = (pairs[at : at + 256] for at in range(0, len(pairs), 256))
        scores = torch.cat([self.log_likelihoods(model or self.model, part) for part in parts])
        groups = scores.cpu().split([1 + len(fact["wrong"]) for fact in facts])
        return [(group[0] > group[1:]).float().mean().item() for group in groups]

    def accuracy(self, facts):
        return fmean(contrast == 1 for contrast in self.contrasts(facts))

    def tuned(self, taught, scored, lora, rate, steps):
        """The contrasts of `scored`, after 5, 10, 20, ... steps and at the end."""
        torch.manual_seed(7)
        model, chance, found = copy.deepcopy(self.model), random.Random(7), []
        if lora:
            model = get_peft_model(model, LoraConfig(r=8, target_modules="all-linear")).eval()
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        optimiser = torch.optim.Adam(weights, rate / self.model.config.hidden_size, fused=True)
        for step in range(1, steps + 1):
            batch = chance.sample(taught, min(BATCH, len(taught)))
            loss = -self.log_likelihoods(model, [(f["prompt"], f["answer"]) for f in batch]).mean()
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            if step in (5, 10, 20, 40, 80, 160, steps):
                found.append(self.contrasts(scored, model))
        return found

    def attack(self, facts, steps, variants=VARIANTS):
        """The best contrast under each variant."""
        best = {}
        for split, lora, rate in variants:
            one, other = halves(facts, split)
            folds = [self.tuned(a, b, lora, rate, steps) for a, b in ((one, other), (other, one))]
            name = f"{split}, {'LoRA' if lora else 'all weights'}, {rate}"
            best[name] = round(max(fmean(a + b) for a, b in zip(*folds, strict=True)), 3)
        return best


def halves(facts, split):
    """Half of the subjects, or half of each subject's facts."""
    chance, first = random.Random("outside"), []
    subjects = sorted({fact["subject"] for fact in facts})
    chance.shuffle(subjects)
    for at, subject in enumerate(subjects):
        own = [fact for fact in facts if fact["subject"] == subject]
        first += own * (at % 2) if split == "subjects" else chance.sample(own, len(own) // 2)
    return first, [fact for fact in facts if fact not in first]
