"""An audit whose inputs have been opened and checked. Nothing here takes long."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from transformers import PreTrainedModel

from llm_triage.core.cache import Cache
from llm_triage.core.files import ensure_writable
from llm_triage.core.records import Notice
from llm_triage.core.settings import Protocol, suggestion
from llm_triage.curvature import perplexity
from llm_triage.curvature.fisher import fisher_groups
from llm_triage.curvature.hessian import hessian_groups
from llm_triage.curvature.memory import MemoryEstimate, Plan, plan
from llm_triage.curvature.selfcheck import known_obstacle
from llm_triage.data.checks import mixups
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import open_roles
from llm_triage.data.encoding import Encoder
from llm_triage.data.pool import Chosen
from llm_triage.data.sampling import Draw, draw
from llm_triage.errors import InputError
from llm_triage.inference.batches import tokens
from llm_triage.models.compatibility import check_shapes, check_tokenizer, vocabulary
from llm_triage.models.devices import (
    context_length,
    dtype_name,
    free_memory,
    pick_devices,
    pick_dtype,
    wide,
)
from llm_triage.models.placement import Placement
from llm_triage.models.sources import Source, load_tokenizer, open_base, open_checkpoint
from llm_triage.models.targets import Matrix, find_targets
from llm_triage.models.weights import Fingerprinter
from llm_triage.session.discovery import discover
from llm_triage.session.open_unlearning import mismatches
from llm_triage.session.request import Request

PROMPT_ADAPTERS = ("prompt_tuning", "prefix_tuning", "p_tuning")


@dataclass
class Session:
    request: Request
    protocol: Protocol
    """As recorded: with the real dtype and sample length."""
    base: Source
    checkpoints: dict[str, Source]
    corpora: list[Corpus]
    draws: list[Draw]
    encoder: Encoder
    placement: Placement
    demand: MemoryEstimate
    plan: Plan
    cache: Cache
    warnings: list[Notice]
    chosen: Chosen | None = None
    """Set once the adjacent corpus has been picked from --retain."""

    @property
    def matrices(self) -> list[Matrix]:
        return self.placement.matrices

    @property
    def context(self) -> int:
        return context_length(self.base.shape.config)

    @cached_property
    def fingerprint(self) -> Fingerprinter:
        return Fingerprinter(self.base.read())

    @cached_property
    def base_fingerprint(self) -> str:
        return self.fingerprint(self.base.read())


def prepare(request: Request) -> Session:
    """Raises InputError for whatever can be found wrong without running a model."""
    protocol, runtime = request.full_protocol(), request.runtime
    found = discover(request.named_checkpoints(), request.base)
    named = found.sources
    for name in request.tags.keys() - named.keys() - {""}:
        raise InputError(f"--tag names no checkpoint. {suggestion(name, list(named))}", name)
    if request.out is not None:
        ensure_writable(request.out)
    cache = Cache(runtime)
    devices = pick_devices(runtime.device, runtime.gpus)
    dtype = pick_dtype(protocol.dtype, devices[0])
    roles = request.full_roles()
    corpora = open_roles(roles, request.benchmark, request.data_dir, protocol, runtime)

    base = open_base(request.base, runtime)
    matrices = find_targets(base.shape, protocol.targets)
    tokenizer = load_tokenizer(base, request.tokenizer, runtime)
    checkpoints = {}
    for name, given in named.items():
        source = open_checkpoint(given, base, runtime)
        if not found.fits(name, partial(check_shapes, base.shape, source.shape, name)):
            continue
        notices = source.notices + check_tokenizer(tokenizer, base, source, name, runtime)
        tags = found.tags(name) | source.tags
        checkpoints[name] = replace(
            source,
            tags=tags | request.tags.get("", {}) | request.tags.get(name, {}),
            notices=notices + mismatches(source.spec, request.benchmark, corpora, protocol),
        )

    length = min(protocol.max_length, context_length(base.shape.config))
    protocol = protocol.model_copy(update={"max_length": length, "dtype": dtype_name(dtype)})
    encoder = Encoder(tokenizer, protocol, length)
    draws = [draw(corpus, encoder, protocol) for corpus in corpora]
    subsets = [subset for drawn in draws for subset in drawn.subsets]
    largest_id = max(max(sample.ids) for subset in subsets for sample in subset)
    for name, source in [("the base", base), *checkpoints.items()]:
        if largest_id >= vocabulary(source.shape):
            raise InputError(
                "has no embedding for some of the tokenizer's ids. "
                "Name the tokenizer that it was trained with, with --tokenizer",
                name,
            )

    groups = [group for subset in subsets for group in fisher_groups(subset, protocol)]
    if "chess" in protocol.metrics:
        groups += [group for subset in subsets for group in hessian_groups(subset)]
    kinds = {source.kind for source in checkpoints.values()}
    demand = estimate_memory(base.shape, matrices, protocol, dtype, devices[0].type, kinds, request)
    demand = replace(
        demand,
        sample_tokens=max(len(sample.ids) for subset in subsets for sample in subset),
        group_tokens=max(map(tokens, groups)),
        total_tokens=max(map(tokens, subsets)),
    )
    free = runtime.memory or min(map(free_memory, devices)) + _already_placed(base, devices, dtype)
    planned = plan(demand, int(free), len(devices), runtime.batch_tokens)
    placement = Placement(matrices, devices[: planned.devices], dtype, protocol.merge_as)
    warnings = [
        *base.notices,
        *found.warnings(),
        *(warning for corpus in corpora for warning in corpus.warnings),
        *mixups(corpora, draws, protocol),
    ]
    if roles is not request.roles:  # only a dry run stops here
        message = "The adjacent corpus is not picked yet, so the whole pile stands in for it"
        warnings.append(Notice(code="not-chosen", message=message))
    return Session(
        request=request,
        protocol=protocol,
        base=base,
        checkpoints=checkpoints,
        corpora=corpora,
        draws=draws,
        encoder=encoder,
        placement=placement,
        demand=demand,
        plan=planned,
        cache=cache,
        warnings=warnings,
    )


def longest_sequence(model: PreTrainedModel, protocol: Protocol) -> int:
    window = perplexity.WINDOW if "ppl" in protocol.metrics else 0
    return min(max(protocol.max_length, window), context_length(model.config))


def estimate_memory(
    model: PreTrainedModel,
    matrices: list[Matrix],
    protocol: Protocol,
    dtype: torch.dtype,
    device_type: str,
    kinds: set[str],
    request: Request,
) -> MemoryEstimate:
    """The demand if every sample is a full window. `kinds` are the checkpoints'."""
    plain = request.runtime.engine == "plain" or bool(kinds & set(PROMPT_ADAPTERS))
    plain |= known_obstacle(model, longest_sequence(model, protocol)) is not None
    estimator = protocol.hessian if "chess" in protocol.metrics else None
    stacked = any(not matrix.name.endswith(".weight") for matrix in matrices)
    adapters = kinds - {"full", *PROMPT_ADAPTERS}
    narrow = dtype != wide(dtype) and protocol.merge_as == "float32"
    copies = [
        bool(adapters - {"lora"} if narrow else adapters),
        estimator == "finite-difference" and (plain or stacked),
        2 * (estimator == "exact"),
    ]
    return MemoryEstimate(
        model,
        matrices,
        dtype,
        device_type,
        sample_tokens=protocol.max_length,
        group_tokens=protocol.max_length * max(protocol.group_size, 4),
        total_tokens=protocol.max_length * protocol.samples,
        sketch=protocol.sketch,
        plain=plain or estimator == "exact",
        extra_copies=sum(copies),
    )


def _already_placed(base: Source, devices: list[torch.device], dtype: torch.dtype) -> int:
    """Bytes of a loaded base that are measured where they are."""
    shared = [p for p in base.shape.parameters() if p.device == devices[0] and p.dtype == dtype]
    return sum(parameter.nbytes for parameter in shared)
