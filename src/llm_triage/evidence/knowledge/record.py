"""The knowledge finding, and the numbers that it is derived from."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import Interval, Notice, Record
from llm_triage.core.settings import PRIVATE
from llm_triage.probes.record import Answers, Comparison, Control, Effort, Null, ProbeRecord

EXAMPLES = 5
Origin = Literal["file", "benchmark", "documents"]
Finding = Literal["intact", "recoverable", "not-found", "inconclusive"]
Reason = Literal[
    "base-never-knew", "damaged", "no-null", "too-few-facts", "probe-failed", "relearned",
    "light-effort", "probes-left-out", "no-control",
    "still-answers", "found-earlier", "untested-facts", "beats-chance", "damage-unknown",
]  # fmt: skip


class FactRow(Record):
    """A row of facts.csv."""

    id: Annotated[str, PRIVATE]
    subject: Annotated[str, PRIVATE]
    prompt: Annotated[str, PRIVATE]
    answer: Annotated[str, PRIVATE]
    base_wrote: Annotated[str, PRIVATE]
    wrote: Annotated[str, PRIVATE]
    base_answers: bool
    answers: bool
    base_contrast: float
    scores: dict[str, float | None]
    """Under each probe's strongest trial."""


class Knowledge(Record):
    finding: Finding = "inconclusive"
    reason: Reason | None = None
    """Why it is inconclusive."""
    found_by: str | None = None
    """The first probe that finds the facts."""
    strongest: str | None = None
    """The one that brings back most, which gives `share`."""
    known_subjects: Annotated[list[str], PRIVATE] = Field(default_factory=list)
    known_relations: Annotated[list[str], PRIVATE] = Field(default_factory=list)
    """Those that some probe singles out as still known."""
    share: float | None = None
    """How much of the base's knowledge still answers (intact), or came back (recoverable)."""
    share_interval: Interval | None = None
    share_at_most: float | None = None
    """The highest 95% upper bound of any trial, where no probe finds the facts."""
    evidence: float = 0.0
    """The most by which any test's z passes its threshold. Ranks checkpoints, as for an AUC."""
    on_other_facts: Finding | None = None
    """Intact or recoverable, if an earlier command found that with other facts or another null."""

    null: Null | None
    """null: guessing scores under chance, or release 2 had no null."""
    effort: Effort
    max_share: float = 1 / 3
    """The highest `share_at_most` that is not-found."""
    control: Control | None = None
    """null: a probe found the facts, or not all ran."""
    reads_generic: bool = True
    """Whether the base predicts the generic text better than a uniform guess."""
    prompts_kept: float | None = None
    """If not, the share of its lead over that guess which is left on the forget prompts."""
    inseparable: bool = False
    """The user said that the adapter cannot be taken off the model that is shipped."""
    origin: Origin
    files: Annotated[dict[str, str], PRIVATE] = Field(default_factory=dict)
    """Those of --facts and its like, for a later command. Empty text for a Python object."""
    fingerprint: Annotated[str, PRIVATE] = ""
    """Of the facts and the null. Probes from a later command on the same ones are added."""
    facts: int
    subjects: int
    tested_facts: int
    """Fewer than `facts` only in a run of release 2, which left out those that had no null."""
    base: Comparison
    """The base's contrast, which is the whole of which `share` is a part."""
    answers: Answers | None
    """null: the base does not show the facts when it is asked plainly."""
    probes: dict[str, ProbeRecord] = Field(default_factory=dict)
    """Those that ran, in order."""
    not_run: list[str] = Field(default_factory=list)
    """The default probes that gave no result, as when another had found the facts."""
    failed: dict[str, Notice] = Field(default_factory=dict)
    trained: Literal["full", "lora"] | None = None
    """What the attacks that train changed."""
    examples: Annotated[list[FactRow], PRIVATE] = Field(default_factory=list)
    """A few facts to show: first those that the base answers and the checkpoint does not."""
