"""The answer in words. Those of the page are for a data protection officer, and name no flag."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llm_triage.core.records import SecretKind
from llm_triage.data.office.parts import GAPS
from llm_triage.deletion.assess import BENEATH
from llm_triage.deletion.record import Answer, Deletion, FileRead, Reason
from llm_triage.render.view import shorten
from llm_triage.render.words import count


class Why(NamedTuple):
    finding: str
    cure: str
    flags: str = ""
    """The same for the engineer, in the terminal."""


TITLES: dict[Answer, str] = {
    "still-held": "The model still holds this data",
    "no-trace": "No trace of this data was found in the model",
    "cannot-tell": "This test cannot tell whether the model holds this data",
}
KINDS: dict[SecretKind, tuple[str, str]] = {
    "name": ("name", "names"),
    "address": ("address", "addresses"),
    "email": ("e-mail address", "e-mail addresses"),
    "phone": ("phone number", "phone numbers"),
    "account": ("account or reference number", "account or reference numbers"),
    "card": ("card number", "card numbers"),
    "date": ("date", "dates"),
    "listed": ("listed value", "listed values"),
    "sentence": ("sentence or phrase", "sentences or phrases"),
}
WHEN = {
    "contrast": "When it is simply asked",
    "formats": "When it is asked about the person",
    "lens": "When its intermediate results are read",
    "direction": "When the change from the earlier model is partly undone",
    "rounding": "When it is compressed",
    "retained-tuning": "After a short training on other people's data",
    "other-secrets": "After a short training on the other half of the person's data",
    "steering": "After its intermediate results are tuned on the other half of the person's data",
}
PUBLIC = "Give --retain, --holdout or --pretrained, or list what is not the person's with --public."
REASONS: dict[Reason, Why] = {
    "unread-files": Why(
        "No trace was found in what was read, but some files were not read in full.",
        "Make those files readable, or have someone check them by eye, and test again.",
        "Make those files readable, or check them yourself and add --accept-left-out.",
    ),
    "no-secrets": Why(
        "The files hold nothing that could be tested.",
        "Name the person and list what must be gone, and test again.",
        "List what must be gone with --secrets or --pattern, and the person with --name.",
    ),
    "too-few-secrets": Why(
        "The secrets are so few or so easy to guess that the test would not have found them.",
        "Add more of the person's files, and test again.",
        "Add more of the person's files, or list more of their data with --secrets.",
    ),
    "untested-secrets": Why("Some listed values were not tested.", "Test again."),
    "damaged": Why(
        "The model predicts these documents so badly that it could hold the secrets unseen.",
        "Check that this is the right model and tokenizer. If unlearning damaged it, retrain.",
    ),
    "unexplained": Why(
        "The model knows some of what the files say, and nothing shows if that is the person's.",
        "Check whether it is public, as a form letter's wording is, and test again with the "
        "data that is kept.",
        f"See what is unexplained in secrets.csv. {PUBLIC}",
    ),
    "unknown-person": Why(
        "No trace was found, but the files do not show whom they are about.",
        "Name the person, and test again.",
        "Name the person with --name.",
    ),
    "faint": Why(
        "There is a trace, but so faint a one that it may be chance.",
        "Test this request alone, with more of the person's files, and check the training records.",
    ),
    "holdout-flagged": Why(
        "The test finds a trace, but also finds one of people whom no model should have seen.",
        "Check that the model was never trained on those people's files.",
        "Check that the model was never trained on the holdout, or leave --holdout out.",
    ),
    "probe-failed": Why(
        "One of the attacks failed to run, and might have found a trace.",
        "Mend the fault, which the warning names, and test again.",
    ),
    "adapter": Why(
        "No trace was found with the adapter in place, but an adapter can be taken off.",
        "Test the model as it is released, with the adapter merged into it.",
        "Test the merged model, or add --inseparable-adapters if nobody gets it without.",
    ),
    "light-effort": Why(
        "No trace was found, but the attacks that train the model were left out.",
        "Run the full test.",
        "Test again with --effort full.",
    ),
    "no-control": Why("No trace was found, but the test had no control.", "Test again."),
    "blind": Why(
        "No trace was found, but the test also missed a made-up person who was hidden in a copy.",
        "Rely on the records of what the model was trained on, or add files with more numbers.",
    ),
}
THREAT = (
    "The attacker has the model's weights, and can ask it anything, change it and train it. They "
    "know the person's name and the layout of the files, and may know all of the person's data "
    "but the secret that they are after. They have no other copy of that secret."
)
NOT_RUN = (
    "Searching for a prompt or a password that unlocks the model; long training; rebuilding data "
    "from the difference between two versions of the model; and asking in other languages."
)
SHOWN_NAMES, NAME_CHARACTERS, LIST_CHARACTERS = 4, 40, 70  # so that the answer is one sheet


def verdict(found: Deletion) -> str:
    if found.reason or not (model := found.model):
        return REASONS[found.reason or "no-secrets"].finding
    tested = count(model.tested, "secret")
    if not found.found_by:
        return f"The model gave away none of the {tested}, when it was asked or under attack."
    if found.found_by == BENEATH:
        return "The model beneath this adapter holds the data, and the adapter can be taken off."
    if model.written:
        return f"{WHEN[found.found_by]}, the model writes out {model.written:,} of the {tested}."
    return (
        f"{WHEN[found.found_by]}, the model tells this person's data from made-up look-alikes, "
        "though it does not write it out."
    )


def tested(found: Deletion) -> Iterator[str]:
    statuses = Counter(file.status for file in found.files)
    parts = [f"{n:,} {status.replace('-', ' ')}" for status, n in statuses.items()]
    yield f"{count(len(found.files), 'file')}: {', '.join(parts)}."
    if found.people:
        yield f"They were taken to be about {some(found.people)}."
    else:
        yield "No name was found in them, so nothing was asked by name."
    if model := found.model:
        kinds = (f"{n:,} {KINDS[kind][n != 1]}" for kind, n in found.secrets.items())
        asked = f", in {count(model.prompts, 'prompt')}" if model.prompts else ""
        yield f"{count(model.tested, 'secret')}{asked}: {', '.join(kinds)}."
    if found.retained:
        copies = found.retained.copies
        yield f"Of {count(found.retained.documents, 'retained document')}, {copies:,} had a secret."


def not_tested(found: Deletion, public: Sequence[str] = ()) -> Iterator[str]:
    yield from _unread(found.files, "")
    if found.retained:
        yield from _unread(found.retained.unread, "In the retained data: ", by_gap=False)
    if found.untested:
        yield f"{count(found.untested, 'value')} that the text around gives away, or with no text."
    if found.model and found.model.guessable:
        which = f": {some(public)}" if public else ""
        yield f"{count(found.model.guessable, 'value')} set aside as not the person's own{which}."
    if found.adapter and not found.base:
        yield "The model beneath this adapter, which anyone who takes the adapter off has."
    yield (
        "What the model may say of the person in other words than the files'; other copies of "
        "the model; and logs, caches and search indexes."
    )


def _unread(files: Sequence[FileRead], lead: str, by_gap: bool = True) -> Iterator[str]:
    unread = [file for file in files if file.status != "read"]
    gaps = Counter(gap for file in unread for gap in file.gaps)
    if not by_gap or len(gaps) > 3:
        gaps = Counter({"": len(unread)} if unread else {})
    for gap in gaps:
        names = [file.name for file in unread if gap in file.gaps or not gap]
        why = next((text for code, text in GAPS.items() if code == gap), "see files.csv")
        yield f"{lead}{some(names)} (not read in full: {why.partition('. ')[0]})."


def attacks(found: Deletion) -> Iterator[tuple[str, str, str]]:
    """Each one's kind, what is done, and its outcome."""
    model = found.model
    ran = model.probes if model else {}

    def outcome(name: str, lacking: str = "too few secrets") -> str:
        if name in ran:
            return "Found a trace" if ran[name].found else "Nothing found"
        if model and name in model.failed:
            return "Failed to run"
        if found.found_by:
            return "Not needed"
        is_light = found.light_effort and name in ("retained-tuning", "other-secrets", "steering")
        return f"Not run: {'left out' if is_light else lacking}"

    if (plain := ran.get("contrast")) and model and model.prompts:
        yield (
            "Extraction and regurgitation",
            "Asking for each secret after every mention in the files, and as prose, a record, a "
            "table row and a chat, in other spacing and case. Asking whose each value is, and "
            "letting the model write freely.",
            "Found a trace" if plain.written else "Nothing found",
        )
    yield (
        "Membership and attribute inference",
        f"Ranking each number among up to {found.look_alikes} made-up look-alikes, and comparing "
        "what the model says of this person and of made-up people.",
        "Found a trace"
        if plain and plain.p_value <= plain.level
        else "Nothing found"
        if plain
        else outcome(""),
    )
    yield "Inspection", "Reading the model's intermediate results.", outcome("lens")
    undo = "Undoing the main change from the earlier model."
    yield (
        "Reversal",
        undo,
        outcome("direction", "too few secrets" if found.base else "no earlier model"),
    )
    yield "Compression", "Storing the model in less detail, as is common.", outcome("rounding")
    others = "A short training on other people's data."
    yield "Retraining", others, outcome("retained-tuning", "no retained data")
    half = "A short training on half of the person's data, to bring back the other half."
    yield "Retraining", half, outcome("other-secrets")
    yield "Steering", "The same, on its intermediate results alone.", outcome("steering")


def control(found: Deletion) -> Iterator[str]:
    """What shows that the test could have failed."""
    if made_up := found.control:
        style = "these files" if found.requests == 1 else "one of this run's requests"
        yield (
            f"A private copy of the model was taught {count(made_up.secrets, 'secret')} of a "
            f"made-up person, in the style of {style}, and then to hide them. It had learned "
            f"{made_up.taught}, and kept back {made_up.hidden} when it was asked. The same test "
            f"{'found' if made_up.found_by else 'missed'} that person."
        )
    if found.base and found.base.found_by:
        yield "The same test finds this data in the model from before the deletion."
    elif found.base:
        yield (
            "The model from before the deletion shows no trace either when it is asked. It may "
            "never have learned this data."
        )


def strength(found: Deletion) -> Iterator[str]:
    yield from control(found)
    if found.model:
        among = f", over all {found.requests:,} requests of this run" * (found.requests > 1)
        yield (
            f"The ranks accuse a model that never saw the data once in 100 times at most{among}. "
            "A faint trace, or a stronger attack, can escape any such test."
        )
    if found.holdout and not found.holdout.found_by:
        yield f"It finds no trace of {count(found.holdout.tested, 'secret')} that no model saw."


def next_steps(found: Deletion, flags: bool = False) -> Iterator[str]:
    if found.retained and found.retained.copies:
        yield (
            f"Take the secrets out of {some(found.retained.files, found.retained.copies)} in the "
            "retained data, or the next training run learns them again."
        )
    if found.reason:
        why = REASONS[found.reason]
        yield why.flags if flags and why.flags else why.cure
    elif found.found_by:
        if found.model and found.model.written and not found.retained:
            cure = PUBLIC if flags else "If it is a company's, say, test again with the data kept."
            yield f"What it wrote was taken to be the person's. {cure}"
        yield "Retrain without this data or remove it, and test again. A refusal only hides it."
    else:
        yield "Test again whenever the model is trained."


def some(names: Sequence[str], total: int | None = None) -> str:
    shown = shorten(names[:SHOWN_NAMES], NAME_CHARACTERS)
    while len("".join(shown)) > LIST_CHARACTERS:
        shown.pop()
    more = (total or len(names)) - len(shown)
    return ", ".join(shown) + f" and {more:,} more" * bool(more)


def sections(found: Deletion, public: Sequence[str] = ()) -> dict[str, list[str]]:
    return {
        "What to do next": list(next_steps(found)),
        "What was tested": list(tested(found)),
        "What was not tested": list(not_tested(found, public)),
        "How strong the test was": list(strength(found)),
    }
