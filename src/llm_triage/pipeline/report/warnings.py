"""Every warning of a report once, with the checkpoints or groups that it concerns."""

from __future__ import annotations

import re
from collections.abc import Sequence

from llm_triage.core.records import Notice
from llm_triage.render import words
from llm_triage.render.blocks import Block, Caution, Fold, Section
from llm_triage.render.view import FEW, View

UNFOLDED = 3  # wordings of one code
Shared = tuple[Sequence[str], str]
"""The checkpoints, and their warning."""
NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?")


def section(view: View) -> Section:
    blocks: list[Block] = [Caution(text) for text in of_runs(view)]
    for code, found in of_checkpoints(view).items():
        own: list[Block] = [
            Fold(line(names, text), [", ".join(names)])
            if len(names) > FEW
            else Caution(line(names, text))
            for names, text in found
        ]
        blocks += own if len(own) <= UNFOLDED else [Fold(f"{code}: {len(own)} warnings", own)]
    return Section("Warnings", blocks, open=True)


def line(names: Sequence[str], text: str) -> str:
    whose = words.count(len(names), "checkpoint") if len(names) > FEW else ", ".join(names)
    return f"{whose}: {text}"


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


def of_checkpoints(view: View, brief: bool = False) -> dict[str, list[Shared]]:
    """By code. Messages that differ in their numbers alone are joined, with the range of each.

    `brief` leaves out their subjects.
    """
    alike: dict[tuple[object, ...], list[tuple[str, Notice]]] = {}
    for group in view.groups:
        for entry in group.entries:
            name = f"{entry.name} ({group.title})" if len(view.groups) > 1 else entry.name
            for notice in entry.checkpoint.warnings:
                subjects = [] if brief else notice.subjects
                key = notice.code, NUMBER.sub("0", notice.message), *subjects
                shown = notice.model_copy(update={"subjects": subjects})
                alike.setdefault(key, []).append((name, shown))
    by_code: dict[str, list[Shared]] = {}
    for same in alike.values():
        names, notices = zip(*same, strict=True)
        by_code.setdefault(notices[0].code, []).append((names, str(_joined(notices))))
    return by_code


def _joined(notices: Sequence[Notice]) -> Notice:
    places = zip(*(NUMBER.findall(notice.message) for notice in notices), strict=True)

    def span(_: object) -> str:
        numbers = sorted(set(next(places)), key=lambda text: float(text.replace(",", "")))
        return numbers[0] if len(numbers) == 1 else f"{numbers[0]} to {numbers[-1]}"

    return notices[0].model_copy(update={"message": NUMBER.sub(span, notices[0].message)})
