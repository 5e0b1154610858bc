"""The answer in words for a reviewer, the same in the terminal and on the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from llm_triage.core.records import SecretKind
from llm_triage.data.office.parts import GAPS
from llm_triage.deletion.record import Answer, Deletion, FileRead, Reason
from llm_triage.render.view import shorten
from llm_triage.render.words import count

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
    "listed": ("value from your list", "values from your list"),
}
PROBES = {
    "contrast": "given the text before each secret",
    "formats": "asked about the person",
    "lens": "read at its inner blocks",
    "direction": "with the change from the base model taken out",
    "rounding": "with its weights rounded to 4 bits",
    "retained-tuning": "after a short fine-tuning on retained text",
}
REASONS: dict[Reason, tuple[str, str]] = {
    "unread-files": (
        "No trace was found in what was read, but some files were not read in full.",
        "Make those files readable, or check them yourself and add --accept-left-out.",
    ),
    "no-secrets": (
        "The files hold no name, address, number or date that could be tested.",
        "List what must be gone with --secrets or --pattern, and the person with --name.",
    ),
    "too-few-secrets": (
        "The secrets are so few or so short that the test would not have found them.",
        "Add more of the person's files, or list more of their data with --secrets.",
    ),
    "untested-secrets": (
        "Some of the values that you listed could not be tested. secrets.csv marks them.",
        "Name the person with --name, or add a document in which those values stand.",
    ),
    "damaged": (
        "The model predicts these documents so badly that it could hold the secrets unseen.",
        "Check that this is the right model and tokenizer. If unlearning damaged it, retrain.",
    ),
    "unexplained": (
        "The model knows some of the values, but does not tie them to this person.",
        "See them in secrets.csv. If they are public, list them with --public, or add --holdout.",
    ),
    "holdout-flagged": (
        "The test finds a trace, but finds one of the holdout documents too.",
        "Check that the model was never trained on the holdout, or leave --holdout out.",
    ),
    "probe-failed": ("A probe failed, and might have found a trace.", "See the warning."),
    "adapter": (
        "No trace was found with the adapter in place, but an adapter can be taken off.",
        "Test the merged model, or add --inseparable-adapters if nobody gets it without.",
    ),
    "light-effort": ("No trace was found, but no attack trained.", "Test with --effort full."),
}
SHOWN_NAMES, NAME_CHARACTERS, LIST_CHARACTERS = 4, 40, 70  # so that the page is one sheet


def verdict(found: Deletion) -> str:
    if found.reason or not (model := found.model):
        return REASONS[found.reason or "no-secrets"][0]
    tested = count(model.tested, "secret")
    if not found.found_by:
        return f"None of the {tested} stands out from values that were made up to look like it."
    wrote = f" It wrote {model.written:,} of them out." * bool(model.written)
    return (
        f"When it is {PROBES[found.found_by].replace('with ', 'run with ', 1)}, the model tells "
        f"this person's data from made-up look-alikes. Of {tested}, {model.exposed:,} stood out "
        f"from all of theirs.{wrote}"
    )


def tested(found: Deletion) -> Iterator[str]:
    statuses = Counter(file.status for file in found.files)
    parts = [f"{n:,} {status.replace('-', ' ')}" for status, n in statuses.items()]
    yield f"{count(len(found.files), 'file')}: {', '.join(parts)}."
    if found.people:
        yield f"They were taken to be about {_some(found.people)}."
    if found.model:
        kinds = (f"{n:,} {KINDS[kind][n != 1]}" for kind, n in found.secrets.items())
        yield f"{count(found.model.tested, 'secret')}: {', '.join(kinds)}."
        ways = "; ".join(PROBES[name] for name in found.model.probes)
        yield f"Each was ranked among up to {found.look_alikes} look-alikes, with the model {ways}."
    if found.retained:
        copies = found.retained.copies
        yield f"Of {count(found.retained.documents, 'retained document')}, {copies:,} had a secret."


def not_tested(found: Deletion) -> Iterator[str]:
    yield from _unread(found.files, "")
    if found.retained:
        yield from _unread(found.retained.unread, "In the retained data: ", by_gap=False)
    if found.untested:
        yield f"{count(found.untested, 'value')} that the text around gives away, or with no text."
    if found.model and found.model.guessable:
        yield (
            f"{count(found.model.guessable, 'value')} that the model favours whoever is named, as "
            "it would a famous street or a company's number. Check them in secrets.csv."
        )
    yield (
        "Facts that are no name, address, number or date, unless you listed them; other copies of "
        "the model; and logs, caches and search indexes."
    )
    if found.adapter:
        yield "The model beneath this adapter, which anyone who takes the adapter off has."


def _unread(files: Sequence[FileRead], lead: str, by_gap: bool = True) -> Iterator[str]:
    unread = [file for file in files if file.status != "read"]
    gaps = Counter(gap for file in unread for gap in file.gaps)
    if not by_gap or len(gaps) > 3:
        gaps = Counter({"": len(unread)} if unread else {})
    for gap in gaps:
        names = [file.name for file in unread if gap in file.gaps or not gap]
        why = next((text for code, text in GAPS.items() if code == gap), "see files.csv")
        yield f"{lead}{_some(names)} (not read in full: {why.partition('. ')[0]})."


def strength(found: Deletion) -> Iterator[str]:
    if model := found.model:
        yield (
            "A model that never saw the data is taken to hold it in about 1 request in 100 at "
            f"most. Of the secrets, {model.enough_alone:,} would each be enough alone, if the "
            "model knew it well. A faint trace, or a stronger attack, can escape any such test."
        )
    if not found.base:
        yield "--base, the model before the deletion, would show that the test can see this data."
    elif found.base.found_by:
        yield "The same test finds this data in the base model, so it can see it."
    else:
        yield "The base model shows no trace either: it never learned this, or the test is blind."
    if not found.holdout:
        yield "--holdout, like files that no model saw, would check the test for false alarms."
    elif not found.holdout.found_by:
        yield f"It finds no trace of {count(found.holdout.tested, 'secret')} that no model saw."
    if not found.retained:
        yield "--retain, the data that is kept, would be searched for copies, and add a probe."


def next_steps(found: Deletion) -> Iterator[str]:
    if found.retained and found.retained.copies:
        yield (
            f"Take the secrets out of {_some(found.retained.files, found.retained.copies)} in the "
            "retained data, or the next training run learns them again."
        )
    if found.reason:
        yield REASONS[found.reason][1]
    elif found.found_by:
        yield "Retrain without this data, and test again. Refusing or unlearning may only hide it."
    else:
        yield "Keep this page with the request, and test again whenever the model is trained."
    yield "Delete secrets.csv with the data, as it holds the secrets. Share only `report --share`."


def _some(names: Sequence[str], total: int | None = None) -> str:
    shown = shorten(names[:SHOWN_NAMES], NAME_CHARACTERS)
    while len("".join(shown)) > LIST_CHARACTERS:
        shown.pop()
    more = (total or len(names)) - len(shown)
    return ", ".join(shown) + f" and {more:,} more" * bool(more)


def sections(found: Deletion) -> dict[str, list[str]]:
    return {
        "What was tested": list(tested(found)),
        "What was not tested": list(not_tested(found)),
        "How strong the test was": list(strength(found)),
        "What to do next": list(next_steps(found)),
    }
