"""The definitions as slow, obvious loops: one sample at a time, through the model's own code."""

import math
import random

import torch

from llm_triage.core.settings import Loading
from llm_triage.curvature.packed import Packed
from llm_triage.data.encoding import Sample
from llm_triage.models.placement import Placement
from llm_triage.models.sources import open_base
from llm_triage.models.targets import find_targets


def samples(*lengths, seed=0):
    generator = random.Random(seed)
    return [
        Sample(
            (0, *(generator.randrange(1, 258) for _ in range(length - 1))),
            (False, *[True] * (length - 1)),
            str(number),
            "",
        )
        for number, length in enumerate(lengths)
    ]


def nll(model, sample):
    ids = torch.tensor(sample.ids)
    logits = model(input_ids=ids[None], use_cache=False).logits[0, -len(ids) :]
    log_probs = logits.double().log_softmax(-1)
    return -sum(log_probs[t - 1, ids[t]] for t in range(1, len(ids)) if sample.scored[t])


def mean_nll(model, group):
    return sum(nll(model, s) for s in group) / sum(sum(s.scored) for s in group)


def gradients(model, loss, names):
    parameters = dict(model.named_parameters())
    weights = [parameters[name].requires_grad_() for name in names]
    found = torch.autograd.grad(loss(), weights, materialize_grads=True)
    return dict(zip(names, found, strict=True))


def fisher(model, subset, names, form="batch"):
    size, loss = (4, mean_nll) if form == "batch" else (1, lambda m, group: nll(m, group[0]))
    groups = [subset[start : start + size] for start in range(0, len(subset), size)]
    each = [gradients(model, lambda g=group: loss(model, g), names) for group in groups]
    return {name: sum(g[name].double() ** 2 for g in each) / len(each) for name in names}


def shift(q_base, q_checkpoint):
    before, after = (
        torch.cat([(q[name].double().abs() + 1e-5).log().flatten() for name in q_base])
        for q in (q_base, q_checkpoint)
    )
    return float(100 * (before - after).norm() / before.norm())


def relative_error(found, expected):
    """The worst over the matrices."""
    assert found.keys() == expected.keys()
    errors = [float((found[n] - q).norm() / q.norm()) for n, q in expected.items() if q.any()]
    assert all(math.isfinite(error) for error in errors)
    return max(errors)


def staged(source, dtype=torch.float64, merge_as="float32"):
    """A context that gives the product's Subject for a model, an adapter or a Source."""
    opened = open_base(source, Loading())
    placement = Placement(find_targets(opened.shape), [torch.device("cpu")], dtype, merge_as)
    return placement.open(opened.read())


def by_name(accumulator, placed):
    """An accumulator's q in each parameter's stored shape."""
    return {m.name: m.stored(q, placed.weight(m)) for m, q in accumulator.drain()}


def everything(placed):
    return dict.fromkeys(placed.matrices)


def fast(placed, batch_tokens=4096):
    return Packed(placed, batch_tokens)


def numbers(result):
    """Every subset's value of every metric, in one list."""
    return [
        value
        for checkpoint in result.checkpoints
        for corpus in checkpoint.corpora
        for estimate in (corpus.cofi, corpus.chess, corpus.log10_ppl_ratio)
        for value in (estimate.subsets if estimate else [])
    ]


def codes(record):
    return [warning.code for warning in record.warnings]
