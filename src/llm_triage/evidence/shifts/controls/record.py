"""The shifts of the controls, in percent, and each checkpoint's against them."""

from llm_triage.core.records import Record
from llm_triage.verdict.record import ByRole, Footprint


class Floor(Footprint):
    """The base against itself, with its target weights disturbed as much as one rounding does."""

    chess: ByRole | None = None
    log10_ppl_ratio: ByRole | None = None


class Ratios(Record):
    """The checkpoint's CoFi shift over a control's. null where the control's is 0."""

    forget_ratio: float | None
    adjacent_ratio: float | None
    generic_ratio: float | None


class RandomControl(Ratios):
    """Against the mean of random updates with the checkpoint's own norm in each parameter."""

    like_random: bool | None
    """In every role, the shift lies where another random update's could, and surely within a
    factor of 2 of theirs. null: the draws are too few to say."""
    draws: list[Footprint]


class ReferenceControl(Ratios):
    """Against `Results.reference`."""

    gap_difference: float
    """The checkpoint's adjacency gap less the reference's."""


class Controls(Record):
    floor: Ratios | None = None
    """Against `Results.floor`."""
    random: RandomControl | None = None
    reference: ReferenceControl | None = None
