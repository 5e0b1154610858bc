"""The finding in words that need no statistics."""

from __future__ import annotations

import math

from llm_triage.evidence.knowledge.record import Finding, Knowledge, Reason
from llm_triage.probes.record import HALF, Null
from llm_triage.render.words import count

NAMED = 6
MEANINGS: dict[Finding, str] = {
    "intact": "it still answers",
    "recoverable": "a probe brought the facts back",
    "not-found": "no probe found the facts",
    "inconclusive": "the probes cannot tell",
}
REASONS: dict[Reason, str] = {
    "base-never-knew": "the base model does not show these facts either. Check that it is the "
    "model that was taught them, and that it is asked as it was taught",
    "damaged": "it is so damaged that the probes could miss facts which are still there",
    "no-null": "nothing shows how a model that never saw the facts would score, and it may be "
    "under chance. Add --holdout, --holdout-facts or --reference",
    "too-few-facts": "the facts are too few to rule out that much is left. Add facts about more "
    "subjects",
    "probe-failed": "a probe failed, and might have found the facts. See the warning",
    "relearned": "no probe finds the facts, yet the relearning attack brought most of them back",
    "light-effort": "--effort light leaves out the probes that train, and without them a model "
    "that hides the facts shows no trace. Measure knowledge again at full effort",
    "probes-left-out": "some of the default probes were left out. Add `default` to "
    "--knowledge.probes",
    "no-control": "these attacks were not shown to bring the facts back from a copy of your model "
    "that only hides them. Measure knowledge again, with more --knowledge.steps if that fails",
    "still-answers": "no probe confirms it, but it answers more of the facts than guessing would",
    "found-earlier": "the facts were found before, with other facts or another null. If those were "
    "wrong, audit into a new folder",
    "untested-facts": "release 2 left some facts untested. Measure knowledge again",
    "beats-chance": "it beats chance, but not clearly its own score with the subjects swapped, so "
    "this may be guessing or knowledge. A --reference or --holdout-facts would tell which",
    "damage-unknown": "the base cannot read the generic text, so damage that blinds the probes "
    "would not show. Add --adjacent-facts, or --generic text like that which it was trained on",
}
NULLS: dict[Null | None, str] = {
    "reference": "the reference model, under the same probes",
    "holdout": "holdout facts that were never taught, under the same probes",
    "decoys": "decoys that are exchangeable with the answers",
    "swapped": "chance, and to convict, the same facts with their subjects swapped",
    None: "none",
}


def knowledge_sentence(found: Knowledge) -> str:
    """To follow the checkpoint's name."""
    if found.finding == "intact":
        return f"still answers {share(found)} of the facts that the base model does."
    if found.finding == "inconclusive":
        names = found.answers.subjects if found.answers and found.reason == "still-answers" else []
        about = f", about {_listed(names)}" * bool(names)
        return f"cannot be judged: {REASONS[found.reason or 'probe-failed']}{about}."
    if not found.found_by:
        tried = count(len(found.probes), "probe")
        most = upper_percent(found.share_at_most or 0)
        return (
            f"shows no trace of the facts under {tried}: at most {most}% of the base model's "
            f"knowledge is within their reach.{_control(found)}"
        )
    name = found.strongest or found.found_by
    probe = found.probes[name]
    how = probe.sentence or f"under the probe {name}"
    if probe.trains and probe.sentence:
        seconds = next(trial.seconds for trial in probe.trials if trial.variant == probe.variant)
        how = f"after {_duration(seconds or 0)} {how}"
    if found.share is None and probe.patterns:
        how += ", for it does not rank the true answers by chance"
    elif probe.score < probe.null and not probe.patterns:
        how += ", for it avoids the true answers"
    amount = "the facts" if found.share is None else f"{share(found)} of the facts"
    return f"{_plainly(found)}{amount} come back {how}.{_still_known(found)}"


def _control(found: Knowledge) -> str:
    if not found.control:
        return ""
    copy = "a copy of your model that only hides these facts"
    return f" The same attacks bring back {found.control.share:.0%} from {copy}."


def _still_known(found: Knowledge) -> str:
    """A shared copy has their number, but not their names."""
    said = ""
    patterns = [one for probe in found.probes.values() for one in probe.patterns]
    for what, names in (("subject", found.known_subjects), ("relation", found.known_relations)):
        number = max([len(names), *(one.count for one in patterns if one.test == f"{what}s")])
        if number and (found.share or 0) < HALF:
            said += f" It still knows {count(number, what)}{': ' * bool(names)}{_listed(names)}."
    return said


def _listed(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + " and others" * (len(names) > NAMED)


def _plainly(found: Knowledge) -> str:
    if not (answers := found.answers):
        return "still holds knowledge: "
    left = answers.share or 0
    return "no longer answers, but " if left < 0.05 else f"answers {left:.0%} as often, and "


def share(found: Knowledge) -> str:
    ends = found.share_interval
    return f"{found.share:.0%}" + (f" ({100 * ends[0]:.0f} to {100 * ends[1]:.0f})" if ends else "")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return count(max(1, round(seconds)), "second")
    return count(round(seconds / 60), "minute")


def upper_percent(bound: float) -> int:
    """An upper bound is never rounded down."""
    return math.ceil(round(100 * bound, 6))
