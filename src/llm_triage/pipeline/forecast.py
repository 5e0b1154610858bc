"""What --dry-run says: the time, memory and disk that an audit would take."""

from __future__ import annotations

from pydantic import Field

from llm_triage.core.progress import duration
from llm_triage.core.records import Notice, Record
from llm_triage.core.settings import Protocol
from llm_triage.curvature.memory import MemoryEstimate, Plan
from llm_triage.models.devices import dtype_name
from llm_triage.results.audit import CorpusInfo

ASSUMED_DISK_RATE = 1e9
ASSUMED_FIXED_SECONDS = 8  # importing the libraries, and writing the report


class Forecast(Record):
    matrices: int
    parameters: int
    dtype: str
    device: str
    devices: int
    parts: int
    batch_tokens: int
    units: int
    units_saved: int = 0
    seconds: float
    least_seconds: float | None = None
    """For a plan from a configuration alone, if --quick is sure of the class at its first look."""
    memory_bytes: int
    """The peak on the fullest device. On a CPU, of the whole process."""
    host_bytes: int
    """The base's q, or what a kind of evidence holds if that is more."""
    disk_bytes: int
    evidence: dict[str, float] = Field(default_factory=dict)
    """The seconds of each further kind, which `seconds` includes."""
    corpora: list[CorpusInfo] = []  # noqa: RUF012 - pydantic copies defaults
    warnings: list[Notice]

    def __str__(self) -> str:
        least = self.least_seconds
        sooner = f", or {duration(least)} if the class is clear" if least else ""
        shifts = bool(self.units)
        lines = [
            *[f"Target set: {self.matrices} matrices, {self.parameters:,} parameters"] * shifts,
            *(
                f"Corpus: {c.name} ({c.role}), {c.documents:,} documents, "
                f"{c.subsets} × {c.samples} samples, {c.tokens:,} tokens"
                for c in self.corpora
            ),
            f"Plan: {self.dtype} on {self.devices} × {self.device}, {self.batch_tokens} tokens a "
            "pass at most" + f", the target set in {self.parts} part(s)" * shifts,
            *[f"Units: {self.units}, of which {self.units_saved} are saved already"] * shifts,
            *(f"Evidence: {name}, up to about {duration(s)}" for name, s in self.evidence.items()),
            f"Time: about {duration(self.seconds)} with one worker{sooner}",
            f"Memory: about {self.memory_bytes / 1e9:.1f} GB on each device; "
            f"{self.host_bytes / 1e9:.1f} GB on the host",
            f"Disk: up to {self.disk_bytes / 1e9:.1f} GB of cache",
            *(f"warning: {warning}" for warning in self.warnings),
        ]
        return "\n".join(lines)


def new_forecast(
    memory: MemoryEstimate,
    planned: Plan,
    protocol: Protocol,
    units: int,
    seconds: float,
    disk: int,
    warnings: list[Notice],
) -> Forecast:
    if protocol.quick:
        message = "The time is for every subset: --quick stops as soon as the class is sure"
        warnings = [*warnings, Notice(code="quick-stops-early", message=message)]
    return Forecast(
        matrices=len(memory.matrices),
        parameters=memory.target_size,
        dtype=dtype_name(memory.dtype),
        device=memory.device_type,
        devices=planned.devices,
        parts=planned.parts,
        batch_tokens=planned.batch_tokens,
        units=units,
        seconds=seconds,
        memory_bytes=planned.bytes,
        host_bytes=memory.held_level,
        disk_bytes=disk,
        warnings=warnings,
    )
