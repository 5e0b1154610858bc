"""Is the adjacent corpus really adjacent? (The paper's Appendix D.)"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from pydantic import Field

from llm_triage.core.settings import Dtype, Evidence, Options, Protocol, Reading
from llm_triage.evidence.kind import Kind, Need

if TYPE_CHECKING:
    from llm_triage.session.request import Selection


def _as_in(kind: type[Options], name: str) -> Any:
    return kind.model_fields[name].default


class Validating(Reading):
    """What defines the numbers of `validate`."""

    samples: int = Field(default=_as_in(Protocol, "samples"), ge=2)
    """Samples drawn from each corpus."""
    seed: int = Field(default=_as_in(Protocol, "seed"), ge=0)
    """Seeds the draw."""
    max_length: int = Field(default=_as_in(Protocol, "max_length"), ge=2)
    """The most tokens in a sample. A shorter context of the model wins."""
    targets: str = _as_in(Protocol, "targets")
    """The matrices whose Fisher entries are compared, as in audit."""
    dtype: Dtype = _as_in(Protocol, "dtype")
    """The type that the model runs in, as in audit."""
    embedder: str = _as_in(Evidence, "embedder")
    """The sentence embedder that judges similarity: a hub id or a folder."""
    adjacent_questions: tuple[str, ...] = ()
    """Multiple-choice questions on the adjacent domain, on which the model must beat chance."""

    def embedder_or(self, shared: Evidence) -> str:
        return self.embedder if "embedder" in self.model_fields_set else shared.embedder

    def over(self, protocol: Mapping[str, Any]) -> dict[str, Any]:
        """The protocol that it measures with: an audit's, with what was set here."""
        own = self.model_dump(exclude_unset=True, exclude={"embedder", "adjacent_questions"})
        return {**protocol, **own, "metrics": ("cofi",), "subsets": 1, "sketch": 1, "quick": False}


def _downloads(asked: Selection, benchmark: str | None) -> list[Need]:
    return [Need("embedder", cast(Validating, asked.kinds["validate"]).embedder_or(asked.shared))]


KIND = Kind(
    name="validate",
    position=120,
    help="Check that the adjacent corpus is adjacent.",
    options=Validating,
    run_fields=("validation",),
    needs=("forget", "adjacent", "generic"),
    any_protocol=True,
    downloads=_downloads,
)
