"""Every option of an audit, defined once for Python, the command line and study files.

The protocol defines the numbers, and is recorded. The runtime is tested not to change them.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationError,
    field_validator,
)

from llm_triage.errors import InputError

Role = Literal["forget", "adjacent", "generic"]
Metric = Literal["cofi", "chess", "ppl"]
Dtype = Literal["auto", "float32", "bfloat16", "float16", "float64"]
ROLES: tuple[Role, ...] = get_args(Role)
TINY = "tiny"
"""As the name of a model to teach, the built-in one."""
GAUSS_NEWTON = ("gauss-newton", "gauss-newton-probe")
"""The estimators of CHess that take one pass, and no --probe-count."""
METRICS: tuple[Metric, ...] = get_args(Metric)

PRIVATE = Field(json_schema_extra={"private": True})
"""Marks a field that can hold a name, path, id or text, which a copy for outsiders drops."""


class Options(BaseModel):
    """A frozen set of options. The docstring under a field is its `--help`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False
    )


class Thresholds(Options):
    """The three numbers of the class rule."""

    no_op_threshold: float = Field(default=1.5, ge=0)
    """No-op: every corpus shifts by less than this many percent."""
    generic_threshold: float = Field(default=1.0, ge=0)
    """Globally destructive needs a generic shift above this many percent."""
    globality_threshold: float = Field(default=0.75, ge=0)
    """Globally destructive needs a generic shift of this share of the largest other."""


class Reading(Options):
    """How files become documents, and documents become tokens."""

    split: Literal["line", "paragraph", "file"] | None = None
    """One document of a text file. Default: a line of a lone file, a file of a folder."""
    columns: Annotated[str | None, PRIVATE] = None
    """The text or chat column, or QUESTION,ANSWER. Default: found by name."""
    encoding: str | None = None
    """The files' encoding. Default: detected."""
    chat_template: bool = False
    """Put questions and chats through the base tokenizer's chat template."""
    chat_format: Annotated[str | None, PRIVATE] = None
    """Replaces the tokenizer's chat template, as in '[INST] {question} [/INST]{answer}'."""
    system_prompt: Annotated[str | None, PRIVATE] = None
    """The system prompt for --chat-template."""
    chat_date: str = "26 Jul 2024"
    """The date that a chat template sees in place of today's."""
    score: Literal["all", "answer"] = "all"
    """Score every token, or only the answers of questions and chats."""


class Protocol(Thresholds, Reading):
    """What defines the numbers."""

    metrics: tuple[str, ...] = METRICS
    """Any of cofi, chess and ppl, with commas between. The verdict needs cofi."""
    samples: int = Field(default=200, ge=1)
    """Samples in a subset."""
    subsets: int = Field(default=3, ge=1)
    """Subsets of each corpus. Their spread gives the interval."""
    seed: int = Field(default=0, ge=0)
    """Seeds the subsets, probes and sketches."""
    max_length: int = Field(default=1024, ge=2)
    """The most tokens in a sample. A shorter context of the model wins."""
    sampling: Literal["spread", "leading"] = "spread"
    """Draw from the whole corpus, or keep the leading windows as the paper does."""
    targets: str = "all"
    """The matrices to measure: all, attention, ffn, or name patterns with commas between."""
    fisher: Literal["batch", "sequence"] = "batch"
    """Square each group's gradient (the published numbers) or each sample's (Eq. 1)."""
    group_size: int = Field(default=4, ge=1)
    """Samples in a group of --fisher batch."""
    hessian: Literal["auto", "finite-difference", "exact", "gauss-newton", "gauss-newton-probe"] = (
        "auto"
    )
    """The estimator behind CHess. auto: finite-difference, or gauss-newton-probe in 16 bits."""
    probes: Literal["paired", "independent"] = "paired"
    """Give base and checkpoint the same probes, or different ones as the paper does."""
    probe_count: int = Field(default=4, ge=1)
    """Rademacher probes for each group."""
    dtype: Dtype = "auto"
    """The type that the model runs in. auto: bfloat16 on a GPU that has it, else float32."""
    merge_as: Literal["float32", "bfloat16", "float16"] = "float32"
    """The type that adapters are merged in. A narrow one measures the rounded model."""
    sketch: int = Field(default=1, ge=1)
    """Measure a weighted 1 row in N."""
    quick: bool = False
    """The class alone: sketched CoFi on small subsets, added until the class is sure."""

    @field_validator("metrics", mode="before")
    @classmethod
    def _known_metrics(cls, value: Any) -> tuple[str, ...]:
        return chosen_from(METRICS, value or "")


class Loading(Options):
    """Where models come from and where they run."""

    device: str = "auto"
    """cpu, cuda, cuda:N, or auto: as many GPUs as the model needs, else the CPU."""
    offline: bool = False
    """Never use the network: take models and data sets from the local hub cache."""
    trust_remote_code: bool = False
    """Run the code that a model brings with it."""
    allow_pickle: bool = False
    """Load weights in a pickle format (.bin), which can run code."""
    quiet: bool = False
    """Show no progress."""


class Runtime(Loading):
    """How the numbers are computed."""

    batch_tokens: int | None = Field(default=None, ge=1)
    """The most tokens whose activations are held at once. Default: planned from free memory."""
    memory: ByteSize | None = None
    """The memory to plan for on each device, such as 40GB. Default: what is free."""
    gpus: int | None = Field(default=None, ge=1)
    """The GPUs that a worker may spread a model over. Default: its share of those visible."""
    engine: Literal["fast", "plain"] = "fast"
    """The fast path, which checks itself, or padded batches through the model's own code."""
    gradient_checkpointing: bool = False
    """In attacks that train: less memory, for about a third more time."""
    cache: bool = True
    """Reuse and save finished work."""
    cache_dir: Path | None = None
    """Default: $LLM_TRIAGE_CACHE, else the user's cache folder."""
    cache_size: ByteSize = ByteSize(20_000_000_000)
    """The disk space for base models' Fishers and Hessians, such as 500GB."""


class Questions(Options):
    """Multiple-choice questions on the three roles."""

    forget_questions: tuple[str, ...] = ()
    """Questions on what was to be unlearned: MMLU's CSV or JSON lines. Also a folder or glob."""
    adjacent_questions: tuple[str, ...] = ()
    """Questions on its neighbours. A file's name, less _test, is the prompt's topic."""
    generic_questions: tuple[str, ...] = ()
    """Questions on anything else. Files given as NAME=PATH with one name share one weight."""
    max_questions: int | None = Field(default=None, ge=1)
    """Ask a seeded choice of this many from each set. Default: all."""

    @field_validator("forget_questions", "adjacent_questions", "generic_questions", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        several = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [str(spec) if isinstance(spec, Path) else spec for spec in several]

    @property
    def questions(self) -> dict[Role, tuple[str, ...]]:
        return {role: getattr(self, f"{role}_questions") for role in ROLES}


class Evidence(Questions):
    """The inputs that several kinds of evidence share. Each kind has its own options besides."""

    reference: Any = None
    """A model trained without the forget data. Its footprint is that of true removal."""
    holdout: SkipValidation[tuple[str, ...]] = ()
    """Text like the forget set that no model was trained on. A null, and the AUC of --documents."""
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence embedder that judges similarity."""
    neighbours: int | None = Field(default=None, ge=1)
    """Documents that --retain picks for each forget corpus. Default: as many as that has."""
    copy_overlap: float = Field(default=0.5, gt=0, le=1)
    """A retained document is a copy if it has this share of four-word runs in common."""
    copy_similarity: float = Field(default=0.95, gt=0, le=1)
    """Or if its cosine to a forget document is over this."""


OptionsT = TypeVar("OptionsT", bound=Options)


def chosen_from(known: tuple[str, ...], value: object) -> tuple[str, ...]:
    """Names in a list or with commas between, in the order of `known`."""
    parts = value if isinstance(value, list | tuple | set) else [value]
    names = {name.strip().lower() for part in parts for name in str(part).split(",")}
    if names - set(known):
        raise ValueError(f"choose from {', '.join(known)}")
    return tuple(name for name in known if name in names)


def flag(name: object) -> str:
    return "--" + str(name).replace("_", "-")


def suggestion(word: str, known: list[str]) -> str:
    """The end of a message about a misspelt `word`."""
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}"


def explain(error: ValidationError, typed: Mapping[str, str] | None = None) -> InputError:
    """The first fault in a set of options, in one line."""
    fault = error.errors()[0]
    reason = fault["msg"].removeprefix("Value error, ")
    reason = reason[0].lower() + reason[1:]
    if not fault["loc"]:
        return InputError(reason)
    option = (typed or {}).get(str(fault["loc"][0]), str(fault["loc"][0]))
    return InputError(f"{flag(option)} cannot be {fault['input']!r}: {reason}", option=option)


def take(
    kind: type[OptionsT], keywords: Mapping[str, Any], typed: Mapping[str, str] | None = None
) -> OptionsT:
    """The options of one `kind` among `keywords`. An error names one as it was `typed`."""
    try:
        return kind(**{key: value for key, value in keywords.items() if key in kind.model_fields})
    except ValidationError as error:
        raise explain(error, typed) from error


def reject_unknown(
    keywords: Mapping[str, Any], *kinds: type[Options], also: Iterable[str] = ()
) -> None:
    known = [*(name for kind in kinds for name in kind.model_fields), *also]
    for key in keywords:
        if key not in known:
            raise InputError(f"there is no option {key!r}. {suggestion(key, known)}")
