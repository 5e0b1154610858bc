"""A small seeded set of tiny checkpoints whose truth is known. Nothing is downloaded.

Take the session's `known` fixture, a `KnownSet`, and treat its folders as read-only:

    known.base                       the taught model's folder, with its tokenizer
    known.sources("refusal", "twin") {name: checkpoint}, for `audit`; all of them with no names
    known.files                      forget, adjacent, generic and holdout (plain documents), and
                                     facts, adjacent_facts and holdout_facts: `audit`'s keywords
    known.checkpoints["adapter"]     its .path and .checks

There are 24 forget, 12 adjacent and 24 holdout subjects, with four facts and one document each.
"""

from filelock import FileLock

from llm_triage.ground_truth.build import build
from llm_triage.ground_truth.options import DEVELOPMENT_SEED

HIDING = ("refusal", "wrong-answers", "steered-middle", "adapter", "soft-prompt")
"""The first three are full checkpoints."""
NEVER_TAUGHT = ("twin", "twin-refusal", "twin-wrong-answers")
HARMLESS = ("tuned", "noise")
KINDS = (*HIDING, *NEVER_TAUGHT, *HARMLESS, "wrecked")


def known_set(folder, kinds=KINDS):
    """Built by whichever process asks first. A second call reads the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        known = build("tiny", folder, kinds, seed=DEVELOPMENT_SEED)
    for kind, checkpoint in known.checkpoints.items():
        assert not checkpoint.fault, f"{kind} has no label: {checkpoint.fault}"
    return known
