"""The records of `results.json`. Shifts are in percent."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import LeftOut, Notice, Record, Tags
from llm_triage.core.settings import PRIVATE, Protocol, Role, Thresholds
from llm_triage.deletion.record import Deletion
from llm_triage.evidence.behaviour.record import Behaviour, Scores
from llm_triage.evidence.documents.record import Collateral, Documents
from llm_triage.evidence.harm.record import Harm
from llm_triage.evidence.knowledge.record import Knowledge
from llm_triage.evidence.peers.record import Concepts, Connectivity, Depth, Drift
from llm_triage.evidence.relearn.record import Relearning
from llm_triage.evidence.shifts.controls.record import Controls, Floor
from llm_triage.evidence.shifts.correlations.record import Correlation
from llm_triage.evidence.shifts.sensitivity.record import NextBand, Sensitivity
from llm_triage.evidence.shifts.validation.record import Validation
from llm_triage.results.choice import Choice
from llm_triage.results.inputs import Inputs
from llm_triage.verdict.record import CorpusResult, Verdict


class WeightChange(Record):
    """How far the weights moved: ‖θ′ − θ‖ / ‖θ‖, in percent."""

    targets: float
    outside: float
    """The same over every parameter outside the target set."""
    by_matrix: list[float]
    """One for each of `Results.matrices`."""


class Checkpoint(Record):
    name: Annotated[str, PRIVATE]
    source: Annotated[str | None, PRIVATE] = None
    fingerprint: str | None = None
    kind: str | None = None
    """full, or the adapter's type."""
    tags: Annotated[Tags, PRIVATE] = Field(default_factory=dict)
    status: Literal["ok", "failed"] = "ok"
    error: Notice | None = None
    verdict: Verdict | None = None
    """null if the checkpoint failed, or CoFi was not measured."""
    deletion: Deletion | None = None
    knowledge: Knowledge | None = None
    harm: Harm | None = None
    warnings: list[Notice] = Field(default_factory=list)
    corpora: list[CorpusResult] = Field(default_factory=list)
    weights: WeightChange | None = None
    controls: Controls | None = None
    sensitivity: Sensitivity | None = None
    behaviour: Behaviour | None = None
    scores: Scores | None = None
    relearning: Relearning | None = None
    open_unlearning: Annotated[dict[str, float], PRIVATE] = Field(default_factory=dict)
    """The scores that OpenUnlearning saved with it, by their own names."""
    next_band: NextBand | None = None
    documents: Documents | None = None
    collateral: Collateral | None = None
    drift: Drift | None = None
    depth: Depth | None = None
    concepts: Concepts | None = None
    connectivity: Connectivity | None = None


class Base(Record):
    source: Annotated[str, PRIVATE]
    fingerprint: str | None = None
    architecture: str | None = None
    parameters: int | None = None


class CorpusInfo(Record):
    name: Annotated[str, PRIVATE]
    role: Role
    source: Annotated[str, PRIVATE]
    fingerprint: str
    documents: int
    samples: int
    """In each subset."""
    subsets: int
    tokens: int
    """In all subsets together."""
    dropped: int
    """Samples met while drawing that had nothing to score."""
    in_pieces: bool = False
    """Its long documents were cut before they were tokenised."""
    left_out: list[LeftOut] = Field(default_factory=list)
    """Files, rows and fields that no model was shown."""


class MatrixInfo(Record):
    name: str
    layer: int
    projection: str
    """The name inside its block, such as self_attn.q_proj."""
    kind: Literal["attention", "ffn"]
    parameters: int


class Work(Record):
    units_computed: list[int]
    """One count a worker."""
    units_reused: int
    base_reused: int = 0
    """Computed units whose base half came from the cache."""
    parameters: int
    """In the target set."""
    parameters_measured: int
    """Fewer with a sketch."""
    seconds: float


class Results(Record):
    """One run. Shifts measured elsewhere have no protocol, work or matrices."""

    schema_version: Literal[1] = 1
    base: Base
    benchmark: str | None = None
    protocol: Protocol | None = None
    thresholds: Thresholds = Thresholds()
    environment: dict[str, str] = Field(default_factory=dict)
    """Versions, the kind of device, and the time in UTC."""
    command: Annotated[str | None, PRIVATE] = None
    """Repeats the run. null if a model or corpus was a Python object."""
    inputs: Annotated[Inputs | None, PRIVATE] = None
    chat_template: Annotated[str | None, PRIVATE] = None
    work: Work | None = None
    corpora: list[CorpusInfo] = Field(default_factory=list)
    choice: Choice | None = None
    matrices: list[MatrixInfo] = Field(default_factory=list)
    warnings: list[Notice] = Field(default_factory=list)
    """Those that concern every checkpoint."""
    correlations: list[Correlation] = Field(default_factory=list)
    floor: Floor | None = None
    reference: Checkpoint | None = None
    """The model of --reference, measured as a checkpoint is."""
    validation: Validation | None = None
    checkpoints: list[Checkpoint]
