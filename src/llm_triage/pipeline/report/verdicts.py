"""Each checkpoint's class, the reason for it and how far it can be trusted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from llm_triage.core.records import LABELS
from llm_triage.core.settings import ROLES
from llm_triage.evidence.registry import KINDS, parts
from llm_triage.render import words
from llm_triage.render.blocks import Block, Card, Section, Tally
from llm_triage.render.view import FEW, Entry, Group, View


def build(view: View) -> Section:
    verdicts = [v for entry in view.entries if (v := entry.checkpoint.verdict)]
    blocks: list[Block] = tally(view) if view.is_probed and verdicts else []
    if len(verdicts) > 1 and (unsure := sum(map(words.is_uncertain, verdicts))):
        verb = "is" if unsure == 1 else "are"
        blocks.append(
            f"{unsure} of {len(verdicts)} classes {verb} uncertain, with a confidence under 95%."
        )
    few = len(view.entries) <= FEW

    def cards(group: Group) -> list[Card]:
        made = ((entry.checkpoint, card(entry, few)) for entry in group.entries)
        return [one for c, one in made if one.facts or c.corpora or not c.knowledge]

    blocks += view.by_group(cards, few)
    if verdicts:
        blocks.append(
            f"{words.LIMIT} Forget text is what the model should lose, adjacent text is from the "
            "same domain and must be kept, and generic text is unrelated. Confidence is the "
            "chance of the same class on other documents of the same kinds."
        )
    failed = any(entry.checkpoint.status == "failed" for entry in view.entries)
    return Section("Verdicts", blocks, open=failed or not view.is_probed)


def tally(view: View) -> list[Block]:
    found = Counter(words.badge(entry.checkpoint) for entry in view.entries)
    counts: list[tuple[str | None, int, str, str]] = [
        (label, found[label], label, words.MEANINGS[label]) for label in LABELS
    ]
    others = {"failed": "could not be measured", "no class": "CoFi was not measured"}
    counts += [(None, found[name], name, why) for name, why in others.items() if found[name]]
    return [Tally(counts)] if len(view.entries) > 1 else []


def card(entry: Entry, expanded: bool, kinds: Iterable[str] = KINDS) -> Card:
    checkpoint, verdict = entry.checkpoint, entry.checkpoint.verdict
    hints = [words.count(len(checkpoint.warnings), "warning")] if checkpoint.warnings else []
    if verdict:
        sure = "not measured" if verdict.confidence is None else words.percent(verdict.confidence)
        hints.insert(0, f"confidence {sure}")
    return Card(
        name=entry.name,
        label=verdict.label if verdict else None,
        badge=words.badge(checkpoint) + "?" * bool(verdict and words.is_uncertain(verdict)),
        sentence=words.sentence(checkpoint),
        facts=[
            line
            for lines in parts("views", "summary", kinds)
            for line in lines(checkpoint, entry.run)
        ],
        shifts=[(role, getattr(verdict, role)) for role in ROLES] if verdict else [],
        hint=", ".join(hints),
        open=expanded,
    )
