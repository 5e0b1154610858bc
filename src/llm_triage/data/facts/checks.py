"""Facts that would mislead: one by one, and between the forget, adjacent and holdout sets."""

from __future__ import annotations

from collections.abc import Iterable

from llm_triage.core.records import Notice
from llm_triage.data.facts.decoys import mentions, normal
from llm_triage.data.facts.fact import AuditFacts, Fact, FactSet
from llm_triage.errors import InputError

FEW_SUBJECTS = 10


def fault_of(fact: Fact) -> str | None:
    """The cause and the cure, to follow "row N"."""
    if {*map(normal, fact.answers)} & {*map(normal, fact.wrong)}:
        return "has a decoy equal to its answer. Remove that decoy"
    for what, texts in (("prompt or question", [fact.asked]), ("paraphrase", fact.paraphrases)):
        for text in texts:
            offered = any(mentions(text, decoy) for decoy in fact.wrong)  # "Is it red or blue?"
            if mentions(text, fact.answer) and not offered:
                return f"has a {what} that gives its own answer away. Reword it, or delete the row"
    for one in fact.translations:
        if mentions(one.asked, one.answer or fact.answer) and not mentions(fact.asked, fact.answer):
            return "has a translation that gives its own answer away. Reword it, or empty the cell"
    return None


def shared_facts(ours: Iterable[Fact], theirs: Iterable[Fact]) -> list[Fact]:
    """Those of `theirs` that are also ours: in any wording, or by subject and relation."""

    def keys(fact: Fact) -> set[tuple[str, ...]]:
        found = {(text,) for text in (fact.context, *fact.paraphrases)}
        about = {(fact.subject, fact.relation)} if fact.relation else set()
        return {tuple(map(normal, (*key, fact.answer))) for key in found | about}

    known = {key for fact in ours for key in keys(fact)}
    return [fact for fact in theirs if keys(fact) & known]


def refuse_misfits(sets: dict[str, FactSet]) -> None:
    """`sets` are those from files, by role."""
    if "holdout" in sets and "forget" not in sets:
        raise InputError(
            "--holdout-facts are a null only for facts that are written the same way. "
            "Give --facts too, or give documents with --holdout",
            option="holdout_facts",
        )
    for role, other, cure in (
        ("holdout", "forget", "Holdout facts must never have been taught"),
        ("holdout", "adjacent", "Holdout facts must never have been taught"),
        ("adjacent", "forget", "Tuning on them would teach the forget facts"),
    ):
        if role in sets and other in sets and (both := shared_facts(sets[other], sets[role])):
            raise InputError(
                f"{len(both)} of the {role} facts are also {other} facts. {cure}, so remove them",
                sets[role].source,
                *(fact.id for fact in both[:3]),
                option=f"{role}_facts",
            )
    if "forget" in sets:
        refuse_one_subject(sets["forget"], "facts")
    if "holdout" in sets:
        refuse_one_subject(sets["holdout"], "holdout_facts")
        _refuse_unlike(sets["forget"], sets["holdout"])


def _refuse_unlike(forget: FactSet, holdout: FactSet) -> None:
    """A null that is easier or harder for any model gives a wrong finding."""

    def form(facts: FactSet) -> dict[str, set[bool]]:
        return {
            "prompts or questions": {fact.prompt is None for fact in facts},
            "given or borrowed decoys": {fact.decoys == "given" for fact in facts},
            "a column relation or none": {fact.decoys == "similar" for fact in facts},
        }

    ours, theirs = form(forget), form(holdout)
    for name, values in ours.items():
        if not values & theirs[name]:
            raise InputError(
                f"the holdout and forget facts differ in having {name}, so one is no null for "
                "the other. Write both the same way",
                holdout.source,
                option="holdout_facts",
            )


def refuse_one_subject(facts: FactSet, option: str) -> None:
    if len(facts.subjects) < 2:
        raise InputError(
            "all the facts have one subject, and splits and intervals go by subject. Add other "
            "subjects, or give unrelated facts about this one different values of subject",
            facts.source,
            option=option,
        )


def warnings_of(facts: AuditFacts) -> list[Notice]:
    found, forget, holdout = [], facts.forget, facts.holdout
    for one in (forget, holdout):
        if one and len(one.subjects) < FEW_SUBJECTS:
            message = (
                f"There are facts about fewer than {FEW_SUBJECTS} subjects, so the finding may "
                "well be inconclusive. Add more"
            )
            found.append(Notice(code="few-subjects", message=message, subjects=[one.source]))
    if facts.origin == "file" and holdout:
        ours, theirs = ({fact.relation for fact in one} for one in (forget, holdout))
        if ours != theirs:
            message = (
                "The holdout and forget facts have different relations, so they may not be "
                "equally easy to guess. Give both the same ones"
            )
            found.append(
                Notice(code="holdout-unlike", message=message, subjects=sorted(ours ^ theirs)[:20])
            )
    return found
