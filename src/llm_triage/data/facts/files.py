"""Facts from tables: files, hub data sets, lists of rows and `datasets` objects."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path
from typing import Any

from llm_triage.core import limits
from llm_triage.core.settings import Loading
from llm_triage.data.corpus import Corpus
from llm_triage.data.facts.cells import COLUMNS, fact_of
from llm_triage.data.facts.checks import fault_of, refuse_one_subject
from llm_triage.data.facts.decoys import Rule, deal_subjects, lend, normal
from llm_triage.data.facts.fact import Fact, FactSet
from llm_triage.data.facts.marks import roles_of
from llm_triage.data.facts.spans import shape
from llm_triage.data.facts.subjects import guess_subjects, in_templates, names_in, rarest_words
from llm_triage.data.hub import HubData, fetch
from llm_triage.data.rows import read_rows
from llm_triage.data.sources import files_at
from llm_triage.data.specs import parse_specs
from llm_triage.data.splits import at_most
from llm_triage.data.streams import Log
from llm_triage.errors import InputError


def read_facts(specs: object, role: str = "forget", **options: Any) -> FactSet:
    """The facts of one role. `options` are those of `read_marked`."""
    return set_of(read_marked(specs, role, **options), role)


def set_of(sets: dict[str, FactSet], role: str) -> FactSet:
    if role not in sets:
        mark = "keep" if role == "adjacent" else role
        source = next(iter(sets.values())).source
        raise InputError(f"no row is marked {mark}. Mark some, or give another table", source)
    return sets[role]


def read_marked(
    specs: object,
    role: str = "forget",
    *,
    limit: int | None = None,
    seed: int = 0,
    encoding: str | None = None,
    loading: Loading | None = None,
) -> dict[str, FactSet]:
    """The forget, adjacent and holdout facts that there are. An unmarked table's have `role`.

    `specs` is what a corpus may be: paths, hub data sets, a list of rows or a data set.
    """
    log, marked, sources = Log(), [], []
    for source, name, rows in _tables(specs, encoding, loading or Loading(), log):
        sources.append(source)
        marked += _read_table(rows, source, name, role, log)
        limits.FACTS.check(len(marked), *sources)
    sets = {}
    for own in dict.fromkeys(own for own, _ in marked):
        source = ", ".join(sources) + ("" if own == role else f" ({own} facts)")
        facts = _distinct([fact for one, fact in marked if one == own], source, log)
        facts = _with_subjects(_one_spelling(facts), source, log)
        facts = _with_decoys(at_most(facts, limit, seed), source, seed, log)
        sets[own], log = FactSet(tuple(facts), source, tuple(log.warnings)), Log()
    return sets


def _tables(
    specs: object, encoding: str | None, loading: Loading, log: Log
) -> Iterator[tuple[str, str, Iterable[Any]]]:
    """Each table's source, short name and rows."""
    for _, source in parse_specs(specs):
        if isinstance(source, Corpus):
            raise InputError("facts are rows with a prompt and an answer. Pass a corpus as forget")
        if not isinstance(source, Path | HubData):
            yield "<facts in memory>", "row", source
            continue
        for file in files_at(source, log) if isinstance(source, Path) else fetch(source, loading):
            own = Log()
            yield str(file), file.name.partition(".")[0], read_rows(file, encoding, COLUMNS, own)
            for name in skipped.names if (skipped := own.left_out.get("rows-skipped")) else ():
                log.warn("facts-left-out", "Text beside the table of facts was not read", name)


def _read_table(
    rows: Iterable[Any], source: str, name: str, role: str, log: Log
) -> list[tuple[str, Fact]]:
    """Each fact with its role."""
    facts, all_chosen = [], True
    faults: dict[str, list[int]] = defaultdict(list)
    rows = list(islice(rows, limits.FACTS.most + 1))
    limits.FACTS.check(len(rows), source)
    for number, (row, own) in enumerate(zip(rows, roles_of(rows) or repeat(role), strict=False), 1):
        if isinstance(row, dict) and all(
            cell is None or str(cell) in ("", "nan") for cell in row.values()
        ):
            continue
        try:
            fact, chosen = fact_of(row, f"{name}:{number}")
        except InputError as error:
            faults[error.message].append(number)
            continue
        all_chosen &= chosen
        if own is None:
            faults["is marked neither forget nor keep. Mark it, or delete the row"].append(number)
        elif not (fault := fault_of(fact)):
            facts.append((own, fact))
        elif chosen:  # published sets have a few of these
            message = "Multiple-choice rows that repeat or give away their answer were left out"
            log.warn("facts-left-out", message, f"{source} row {number}")
        else:
            faults[fault].append(number)
    if faults:
        raise InputError(". ".join(_about_rows(*item) for item in faults.items()), source)
    if not facts:
        raise InputError("holds no facts. Give rows with a prompt and an answer", source)
    if all_chosen and len({fact.subject for _, fact in facts}) == 1:  # MMLU's subject is a topic
        return [(own, replace(fact, subject="")) for own, fact in facts]
    return facts


def _about_rows(fault: str, numbers: list[int]) -> str:
    first, *others = numbers
    listed = ", ".join(map(str, others[:5])) + (
        f" and {len(others) - 5} more" if len(others) > 5 else ""
    )
    return f"row {first} {fault}" + (f" (also row {listed})" if others else "")


def _distinct(facts: list[Fact], source: str, log: Log) -> list[Fact]:
    """Each fact once and with an id of its own. A prompt may have several true answers."""
    kept: dict[tuple[str, str], Fact] = {}
    for fact in facts:
        if kept.setdefault((normal(fact.asked), normal(fact.answer)), fact) is not fact:
            log.warn("facts-repeated", "Facts that are given twice count once", fact.id)
    used: Counter[str] = Counter()
    distinct = []
    for fact in kept.values():
        for decoy in fact.wrong:
            if other := kept.get((normal(fact.asked), normal(decoy))):
                message = "one row's decoy is another's answer to the same prompt. Remove the decoy"
                raise InputError(message, source, fact.id, other.id)
        used[fact.id] += 1
        distinct.append(
            fact if used[fact.id] == 1 else replace(fact, id=f"{fact.id}#{used[fact.id]}")
        )
    return distinct


def _one_spelling(facts: list[Fact]) -> list[Fact]:
    """Of each relation."""
    first = {normal(fact.relation): fact.relation for fact in reversed(facts)}
    return [replace(fact, relation=first[normal(fact.relation)]) for fact in facts]


def _with_subjects(facts: list[Fact], source: str, log: Log) -> list[Fact]:
    """A row without one takes a subject that it names, else a name that recurs, else itself."""
    spelling: dict[str, str] = {}
    for fact in facts:
        spelling.setdefault(normal(fact.subject), fact.subject)
    if all(fact.subject for fact in facts):
        return [replace(fact, subject=spelling[normal(fact.subject)]) for fact in facts]
    asked = [fact.asked for fact in facts]
    guessed = guess_subjects(asked, [fact.answer for fact in facts])
    guessed = [one or other for one, other in zip(guessed, in_templates(asked), strict=True)]
    if not any(map(names_in, asked)):
        guessed = rarest_words(asked)
    subjects = []
    for fact, guess in zip(facts, guessed, strict=True):
        given = (name for name in names_in(fact.asked) if normal(name) in spelling)
        subject = fact.subject or next(given, guess) or fact.asked
        subjects.append(spelling.get(normal(subject), subject))
    message = (
        "Some facts have no subject, so those that share a name were taken to have the same one. "
        "If facts with different names imply each other, add a column subject"
    )
    log.warn("subjects-guessed", message, source)
    return [replace(fact, subject=subject) for fact, subject in zip(facts, subjects, strict=True)]


def _with_decoys(facts: list[Fact], source: str, seed: int, log: Log) -> list[Fact]:
    half = deal_subjects(facts, 2, seed)
    facts = [replace(fact, half=half[fact.subject]) for fact in facts]

    def wording(fact: Fact) -> str | None:
        """Rows that differ only in their subject are of one relation."""
        if fact.relation or fact.subject == fact.asked or fact.subject not in fact.asked:
            return normal(fact.relation) or None
        return normal(fact.asked.replace(fact.subject, "{}"))

    def outline(fact: Fact) -> str | None:
        return None if fact.relation else shape(fact.answer)

    rules = [
        Rule("relation", lambda fact: wording(fact) and (fact.half, wording(fact))),
        Rule("relation", wording),
        Rule("similar", lambda fact: outline(fact) and (fact.half, outline(fact))),
        Rule("similar", outline),
        Rule("similar", lambda fact: outline(fact) and any(map(str.isdecimal, fact.answer))),
    ]
    served = lend(facts, rules, seed)
    if 2 * len(served) < len(facts):
        refuse_one_subject(FactSet(tuple(facts), source), "facts")
        raise InputError(
            "most rows have no decoys, and too few rows of their relation have other answers to "
            "lend. Add a column wrong, or more rows of each relation",
            source,
        )
    ids = {fact.id for fact in served}
    for fact in facts:
        if fact.id not in ids:
            message = "Facts were left out for want of decoys. Fill in their column wrong"
            log.warn("facts-left-out", message, fact.id)
    if any(fact.decoys == "similar" for fact in served):
        message = (
            "Some facts have neither decoys nor a relation, so answers that only look alike serve "
            "as decoys. Add a column wrong or relation"
        )
        log.warn("decoys-guessed", message, source)
    return served
