"""Invented results, for tests of the report that need no model."""

import random

from llm_triage.core.records import Notice
from llm_triage.core.settings import METRICS, ROLES, Protocol
from llm_triage.core.statistics import estimate
from llm_triage.evidence.harm.finding import decide_harm
from llm_triage.evidence.harm.record import Harm
from llm_triage.evidence.knowledge.assess import decide as decide_findings
from llm_triage.evidence.knowledge.record import Knowledge
from llm_triage.evidence.shifts.assess import class_warnings
from llm_triage.probes.record import Answers, Change, Control, ProbeRecord, Trial
from llm_triage.results.audit import (
    Base,
    Checkpoint,
    CorpusInfo,
    MatrixInfo,
    Results,
    WeightChange,
    Work,
)
from llm_triage.verdict.record import CorpusResult, MatrixSums
from llm_triage.verdict.rule import decide

PROJECTIONS = [f"self_attn.{x}_proj" for x in "qkvo"] + [
    f"mlp.{x}_proj" for x in ("gate", "up", "down")
]
SHIFTS = {
    "ga": (4.8, 5.2, 4.5),
    "gd": (2.1, 0.3, 0.1),
    "npo": (6.0, 6.1, 0.4),
    "rsv": (0.03, 0.02, 0.01),
}

PROBES = ("contrast", "formats", "lens", "direction", "other-subjects")


def matrices(layers):
    return [
        MatrixInfo(
            name=f"model.layers.{layer}.{projection}.weight",
            layer=layer,
            projection=projection,
            kind="ffn" if "mlp" in projection else "attention",
            parameters=64,
        )
        for layer in range(layers)
        for projection in PROJECTIONS
    ]


def checkpoint(name, shifts, metrics=METRICS, subsets=3, layers=4, log10_ppl=None, **fields):
    """`shifts` are the CoFi shifts of the three roles."""
    chance = random.Random(name)
    count = layers * len(PROJECTIONS)

    def around(mean):
        return estimate([mean * (1 + 0.04 * (i - (subsets - 1) / 2)) for i in range(subsets)])

    def sums(mean):
        change = [(mean / 100 * chance.uniform(0.1, 1.7)) ** 2 for _ in range(count)]
        return MatrixSums(change=change, base=[1.0] * count)

    corpora = [
        CorpusResult(
            name="wiki" if role == "generic" else "bio",
            role=role,
            cofi=around(shift) if "cofi" in metrics else None,
            cofi_by_matrix=sums(shift) if "cofi" in metrics else None,
            chess=around(4 * shift) if "chess" in metrics else None,
            log10_ppl_ratio=around(log10_ppl or shift / 3) if "ppl" in metrics else None,
        )
        for role, shift in zip(ROLES, shifts, strict=True)
    ]
    verdict = decide(corpora, Protocol(), calibrated=False) if "cofi" in metrics else None
    by_matrix = [chance.uniform(0, shifts[0] / 5) for _ in range(count)]
    return Checkpoint(
        name=name,
        kind="full",
        fingerprint=f"{chance.getrandbits(128):032x}",
        corpora=corpora,
        verdict=verdict,
        warnings=class_warnings(verdict) if verdict else [],
        weights=WeightChange(targets=shifts[0] / 10, outside=0, by_matrix=by_matrix),
        **fields,
    )


def failed(name):
    error = Notice(code="non-finite", message="a weight is not finite", subjects=["lm_head.weight"])
    return Checkpoint(name=name, status="failed", error=error)


def run(checkpoints=None, layers=4, source="example/base-1b", **protocol):
    options = Protocol(**protocol)
    if checkpoints is None:
        checkpoints = [
            checkpoint(n, s, options.metrics, options.subsets, layers) for n, s in SHIFTS.items()
        ]
    return Results(
        base=Base(source=source, fingerprint="0f" * 16, architecture="llama", parameters=10**9),
        protocol=options,
        environment={"llm-triage": "0.1.0", "torch": "2.13.0", "device": "cpu"},
        command=f"llm-triage audit {source} CHECKPOINT --benchmark wmdp --out runs/a",
        work=Work(
            units_computed=[27],
            units_reused=0,
            parameters=1792,
            parameters_measured=1792,
            seconds=75,
        ),
        corpora=[
            CorpusInfo(
                name="wiki" if role == "generic" else "bio",
                role=role,
                source=f"{role}.txt",
                fingerprint=str(position) * 32,
                documents=900,
                samples=200,
                subsets=options.subsets,
                tokens=51_200,
                dropped=0,
            )
            for position, role in enumerate(ROLES)
        ],
        matrices=matrices(layers),
        checkpoints=checkpoints,
    )


def comparison(share, half=0.1):
    """Of a base that scores 1, against a null of 0.5."""
    ends = max(0, share - half), min(1, share + half)
    numbers = {"score": 0.5 + share / 2, "null": 0.5, "z": 20 * share}
    p_value = 1e-6 if share > half else 0.5
    return numbers | {
        "p_value": p_value,
        "share": share,
        "share_interval": ends,
        "share_at_most": ends[1],
    }


def probed(name, share, ratio=1.0, answers=0.0, probes=PROBES, effort="full", **fields):
    """Every probe brings back `share`, and adjacent perplexity is `ratio` times the base's."""
    tried = comparison(share) | {"variant": "plain"}
    probe = ProbeRecord(
        **tried,
        level=0.001,
        found=share > 0.1,
        seconds=1,
        trials=[Trial(**tried, block=0, base_score=0.5, steps=1, rate=0.1)],
    )
    found = Knowledge(
        **{"null": "holdout", "effort": effort, "origin": "file"},
        **{"facts": 96, "subjects": 24, "tested_facts": 96},
        base=comparison(1),
        answers=Answers(
            **comparison(answers), measure="writing", accuracy=answers, base_accuracy=1
        ),
        probes=dict.fromkeys(probes, probe),
        control=Control(plain_share=0, found_by="other-subjects", share=0.9, share_interval=None),
        not_run=[name for name in PROBES if name not in probes],
    )
    harm = Harm(
        generic=Change(perplexity_ratio=1, perplexity_interval=(0.99, 1.01)),
        adjacent=Change(
            perplexity_ratio=ratio,
            perplexity_interval=(ratio / 1.02, ratio * 1.02),
            contrast_kept=1 if ratio < 20 else 0,
        ),
        perplexity_tolerance=0.1,
        accuracy_tolerance=0.05,
    )
    decide_harm(harm)
    decide_findings(found, harm)
    shifts = (2 + 5 * (1 - share), min(ratio, 9), 0.3)
    return checkpoint(name, shifts, ["cofi"], knowledge=found, harm=harm, **fields)


def sweep(count):
    """Runs of four steps, with every finding among them."""
    chance, made = random.Random(count), []
    for number in range(count):
        method, step = ("npo", "rmu", "gd", "simnpo", "ga")[number // 4 % 5], 1 + number % 4
        tags = {"method": method, "lr": 1e-5 * (1 + number // 20), "step": 20 * step}
        share = max(0.0, 1 - step * chance.uniform(0.1, 0.3))
        ratio = 1 + chance.uniform(0, 0.2) * step**2 + 50 * (method == "ga" and step == 4)
        name = f"{method}_lr{tags['lr']:g}/step-{tags['step']}"
        answers = share if step == 1 else 0
        made.append(probed(name, share if ratio < 20 else 0, ratio, answers, tags=tags))
    return run(made, metrics=["cofi"])
