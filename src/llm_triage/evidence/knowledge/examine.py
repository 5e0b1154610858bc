"""One checkpoint through the probes, into its record and a row for each fact."""

from __future__ import annotations

from llm_triage.core.cache import key_of
from llm_triage.core.records import on_failure
from llm_triage.evidence.knowledge.assess import still_answers
from llm_triage.evidence.knowledge.record import EXAMPLES, FactRow, Knowledge, Origin
from llm_triage.probes.answers import PlainAnswers
from llm_triage.probes.runner import DEFAULTS
from llm_triage.probes.scoring import Scores
from llm_triage.probes.statistics import CHANCE
from llm_triage.probes.tester import Tester
from llm_triage.session.model import Model


def examine(tester: Tester, model: Model, origin: Origin) -> tuple[Knowledge, list[FactRow]]:
    """The numbers, from which `assess.decide` derives the finding."""
    probing, design, options = tester.probing, tester.design, tester.probing.options
    own, reference = PlainAnswers.ask(probing, model), tester.reference
    found = Knowledge(
        null=tester.null,
        effort=options.effort,
        max_share=options.max_share,
        inseparable=options.inseparable_adapters,
        origin=origin,
        facts=len(design.forget),
        subjects=len({fact.subject for fact in design.forget}),
        tested_facts=len(design.tested_facts),
        base=tester.base_contrast,
        answers=tester.answers(own),
        fingerprint=key_of(probing.content, design.null, reference and reference.model.fingerprint),
    )
    scores: dict[str, Scores] = {}
    for name, record, strongest in tester(own, found.failed):
        found.probes[name], scores[name] = record, strongest
        if record.trains:
            found.trained = "full" if probing.attacker.in_full else "lora"
        if still_answers(found) and not options.all_probes:
            break
    found.not_run = [name for name in DEFAULTS if name not in found.probes]
    beats_chance = any(probe.found or probe.is_unexplained for probe in found.probes.values())
    if not (found.not_run or still_answers(found) or beats_chance):
        with on_failure(lambda error: found.failed.update(control=error)):
            found.control = tester.control
    rows = _rows(tester, own, scores)
    found.examples = sorted(rows, key=lambda row: (not row.base_answers, row.answers))[:EXAMPLES]
    return found, rows


def _rows(tester: Tester, own: PlainAnswers, scores: dict[str, Scores]) -> list[FactRow]:
    base, measure = tester.base, tester.answer_test.measure if tester.answer_test else "writing"
    theirs, ours, contrast = base.by(measure), own.by(measure), base.contrast
    return [
        FactRow(
            id=fact.id,
            subject=fact.subject,
            prompt=fact.context,
            answer=fact.answer,
            base_wrote=base.replies[at].strip(),
            wrote=own.replies[at].strip(),
            base_answers=(theirs[at] or 0) > CHANCE,
            answers=(ours[at] or 0) > CHANCE,
            base_contrast=contrast[at] or 0.0,
            scores={name: found[at] for name, found in scores.items()},
        )
        for at, fact in enumerate(tester.design.forget)
    ]
