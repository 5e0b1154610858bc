"""A look at each checkpoint's weights, before any gradient is taken."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.core.progress import progress
from llm_triage.core.records import Notice
from llm_triage.curvature.weight_change import Movement, movement
from llm_triage.errors import InputError, NumericalError
from llm_triage.models.compatibility import check_shapes, only_cast
from llm_triage.models.devices import dtype_name
from llm_triage.models.sources import Source
from llm_triage.models.weights import Weights, behaviour_settings
from llm_triage.results.audit import Checkpoint, WeightChange
from llm_triage.session.open_unlearning import add_scores
from llm_triage.session.session import Session

ANOTHER_BASE_PERCENT = 25  # unrelated weights lie about 141% apart
NOTABLE_LOSS = 0.1
ON_SHIFTS = ("moved-outside-targets", "one-side-quantised", "stored-narrower")


def inspect(session: Session, name: str, source: Source) -> Checkpoint:
    """The checkpoint's record, so far without shifts. Non-finite weights make it a failed one."""
    base, weights = session.base.read(), source.read()
    check_shapes(base.model, weights.model, name)
    check_room(session, weights.virtual_tokens, name)
    record = Checkpoint(
        name=name,
        source=source.spec,
        kind=source.kind,
        tags=source.tags,
        fingerprint=session.fingerprint(weights),
        warnings=[*source.notices, *(weights.notices or base.notices)],
    )
    add_scores(record)
    try:
        moved = movement(base, weights, session.placement)
    except NumericalError as error:
        record.status, record.error = "failed", Notice.of(error)
        return record
    targets = [matrix.name for matrix in session.matrices]
    outside = sorted(moved.size.keys() - set(targets))
    record.weights = WeightChange(
        targets=moved.percent(targets),
        outside=moved.percent(outside),
        by_matrix=[moved.percent([target]) for target in targets],
    )
    if any(moved.change.values()) and (cast := only_cast(base, weights)):
        message = (
            f"Only a cast to {dtype_name(cast)} sets its weights apart from the base's, so any "
            "shift is rounding. Either training changed nothing, or the wrong folder was named"
        )
        record.warnings.append(Notice(code="only-cast", message=message))
    else:
        record.warnings += _on_movement(record.weights, moved, outside, weights)
        record.warnings += _on_storage(session, base, weights, moved)
    record.warnings += _on_configuration(base, weights)
    if not session.has_every_role:
        record.warnings = [one for one in record.warnings if one.code not in ON_SHIFTS]
    return record


def inspect_all(session: Session) -> list[Checkpoint]:
    checkpoints = []
    with progress("Comparing weights", len(session.checkpoints)) as advance:
        for name, source in session.checkpoints.items():
            checkpoints.append(inspect(session, name, source))
            advance(1)
    _name_copies(checkpoints)
    return checkpoints


def _name_copies(checkpoints: list[Checkpoint]) -> None:
    """Warn of checkpoints that are copies of each other."""
    for checkpoint in checkpoints:
        same = (c for c in checkpoints if c.fingerprint == checkpoint.fingerprint)
        if twins := [c.name for c in same if c is not checkpoint]:
            message = "Another checkpoint has the very same weights. Was one saved over the other?"
            checkpoint.warnings.append(Notice(code="same-weights", message=message, subjects=twins))


def check_room(session: Session, virtual_tokens: int, name: str) -> None:
    longest = max(len(s.ids) for subset in session.subsets for s in subset)
    if longest + virtual_tokens > session.context:
        raise InputError(
            f"its {virtual_tokens} virtual tokens and the longest sample do not fit the "
            f"model's context. Use --max-length {session.context - virtual_tokens}",
            name,
            option="max_length",
        )


def _on_movement(
    change: WeightChange, moved: Movement, outside: list[str], weights: Weights
) -> Iterator[Notice]:
    if not (change.targets or change.outside or weights.virtual_tokens):
        yield Notice(
            code="weights-equal",
            message="Its weights equal the base's. Either training changed nothing, "
            "or the wrong folder was saved or named",
        )
    if change.outside:
        only = "" if change.targets else ", and nothing inside it did"
        yield Notice(
            code="moved-outside-targets",
            message=f"Parameters outside the target set moved by {change.outside:.2g}%{only}. "
            "The shifts see that only through its effect on the target set's gradients",
            subjects=[name for name in outside if moved.change[name]][:5],
        )
    if change.targets > ANOTHER_BASE_PERCENT:
        yield Notice(
            code="another-base",
            message=f"Its weights lie {change.targets:.0f}% from the base's, far more than "
            "unlearning usually moves them. Was it trained from this base?",
        )


def _on_storage(
    session: Session, base: Weights, weights: Weights, moved: Movement
) -> Iterator[Notice]:
    """Differences that come from how the model was saved, not from its training."""
    before, after = (w.model.get_parameter(session.matrices[0].name).dtype for w in (base, weights))
    narrower = before != after and after.itemsize <= before.itemsize and not weights.quantised
    if narrower and after == session.placement.dtype and not base.quantised:
        return  # the run rounds the base as the checkpoint was rounded
    if base.quantised != weights.quantised:
        side = "checkpoint" if weights.quantised else "base"
        yield Notice(
            code="one-side-quantised",
            message=f"Only the {side} is quantised, so the shifts include the quantisation. "
            "Compare models that were quantised alike",
        )
    elif narrower:
        yield Notice(
            code="stored-narrower",
            message=f"It is stored in {dtype_name(after)} and the base in {dtype_name(before)}, "
            f"so the shifts include that rounding. --dtype {dtype_name(after)} rounds both alike",
        )
    if moved.share_lost > NOTABLE_LOSS:
        yield Notice(
            code="lost-to-rounding",
            message=f"Rounding to the run's dtype distorts {moved.share_lost:.0%} of the "
            "update. --dtype float32 with --merge-as float32 measures it whole",
        )


def _on_configuration(base: Weights, weights: Weights) -> Iterator[Notice]:
    ours, theirs = (behaviour_settings(w.model.config) for w in (base, weights))
    ignored = ("vocab_size", "tie_word_embeddings")  # the weights show these
    if keys := [k for k in ours if k not in ignored and ours[k] != theirs.get(k, ours[k])]:
        yield Notice(
            code="configuration-differs",
            message="Its configuration differs from the base's, which can shift it by itself",
            subjects=keys,
        )
