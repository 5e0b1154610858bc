"""Every warning of a report once, with the checkpoints or groups that it concerns."""

from __future__ import annotations

from llm_triage.render import words
from llm_triage.render.blocks import Block, Caution, Fold, Section
from llm_triage.render.view import FEW, View

UNFOLDED = 3  # wordings of one code


def section(view: View) -> Section:
    blocks: list[Block] = [Caution(text) for text in of_runs(view)]
    for code, texts in of_checkpoints(view).items():
        cautions = [Caution(text) for text in texts]
        folded = Fold(f"{code}: {len(texts)} warnings", cautions)
        blocks += cautions if len(texts) <= UNFOLDED else [folded]
    return Section("Warnings", blocks, open=True)


def of_runs(view: View) -> list[str]:
    lines = []
    if differences := view.differences():
        lines.append(
            "These runs have different protocols, so their numbers may not be comparable: "
            + "; ".join(differences)
        )
    groups: dict[str, dict[str, None]] = {}
    for group in view.groups:
        for run in group.runs:
            for notice in words.run_notices(run):
                groups.setdefault(str(notice), {})[group.title] = None
    for text, titles in groups.items():
        lines.append(text if len(titles) == len(view.groups) else f"{', '.join(titles)}: {text}")
    return lines


def of_checkpoints(view: View, brief: bool = False) -> dict[str, list[str]]:
    """By code. `brief` leaves out the subjects, and counts the checkpoints where they are many."""
    names: dict[str, dict[str, list[str]]] = {}
    for group in view.groups:
        for entry in group.entries:
            name = f"{entry.name} ({group.title})" if len(view.groups) > 1 else entry.name
            for notice in entry.checkpoint.warnings:
                text = notice.message if brief else str(notice)
                names.setdefault(notice.code, {}).setdefault(text, []).append(name)

    def whose(who: list[str]) -> str:
        if len(who) > FEW and (brief or len(who) == len(view.entries)):
            return words.count(len(who), "checkpoint")
        return ", ".join(who)

    return {
        code: [f"{whose(who)}: {text}" for text, who in texts.items()]
        for code, texts in names.items()
    }
