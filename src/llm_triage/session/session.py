"""The opened models and corpora of one run, with its samples and its plan for the devices."""

from __future__ import annotations

import logging
import platform
import string
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from importlib import metadata
from itertools import zip_longest
from typing import Any, cast

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from llm_triage.core.cache import Cache, key_of
from llm_triage.core.files import ensure_writable
from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES, Protocol, Role, suggestion
from llm_triage.curvature.hessian import estimator_of
from llm_triage.curvature.memory import USABLE, plan
from llm_triage.data.checks import mixups
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import built_in_generic, is_given, open_corpora, open_roles
from llm_triage.data.encoding import Encoder, Sample, contents
from llm_triage.data.pool import Chosen
from llm_triage.data.sampling import draw
from llm_triage.errors import InputError
from llm_triage.inference.prompts import Prompter
from llm_triage.models.compatibility import (
    check_chat_template,
    check_shapes,
    check_tokenizer,
    vocabulary,
)
from llm_triage.models.devices import (
    context_length,
    device_kind,
    dtype_name,
    free_memory,
    pick_devices,
    pick_dtype,
)
from llm_triage.models.placement import Placement
from llm_triage.models.sources import Source, load_tokenizer, open_base, open_checkpoint
from llm_triage.models.targets import find_targets
from llm_triage.models.weights import Fingerprinter, Weights
from llm_triage.session.discovery import discover
from llm_triage.session.open_unlearning import mismatches
from llm_triage.session.planning import (
    already_placed,
    estimate_memory,
    with_samples,
    without_fisher,
)
from llm_triage.session.request import Request, where_now
from llm_triage.session.runner import Runner
from llm_triage.session.workers import Workers
from llm_triage.version import __version__

LIBRARIES = ("torch", "transformers", "peft")


@dataclass
class Session:
    """Making one draws the samples and plans the memory. No model runs."""

    request: Request
    protocol: Protocol
    """As recorded: with the real dtype, sample length and estimator of CHess."""
    base: Source
    checkpoints: dict[str, Source]
    tokenizer: PreTrainedTokenizerBase
    corpora: list[Corpus]
    """Of any roles, or none."""
    cache: Cache
    devices: list[torch.device]
    warnings: list[Notice]
    """Besides those on the corpora."""
    fingerprinter: Callable[[], Fingerprinter]
    """It holds the base's hashes, which are slow to compute, so variants share it."""
    chosen: Chosen | None = None
    """Set once the adjacent corpus has been picked from --retain."""
    workers: Workers = field(default_factory=lambda: Workers(together=False))
    told: list[Notice] = field(default_factory=list)
    """The warnings that have been shown."""

    def __post_init__(self) -> None:
        runtime, shape, devices = self.request.runtime, self.base.shape, self.devices
        dtype = pick_dtype(self.protocol.dtype, devices[0])
        self.context = context_length(shape.config)
        length = min(self.protocol.max_length, self.context)
        real = {"max_length": length, "dtype": dtype_name(dtype)}
        real["hessian"] = estimator_of(self.protocol, dtype)
        self.protocol = protocol = self.protocol.model_copy(update=real)
        self.matrices = find_targets(shape, protocol.targets)
        self.encoder = Encoder(self.tokenizer, protocol, length)
        self.draws = [draw(corpus, self.encoder, protocol) for corpus in self.corpora]
        subsets = [subset for drawn in self.draws for subset in drawn.subsets]
        self.subsets = subsets = subsets or [self.built_in]
        """Those of every corpus, else the built-in text. Memory is planned for them."""
        self.check_ids(sample for subset in subsets for sample in subset)

        kinds = {source.kind for source in self.checkpoints.values()}
        full = estimate_memory(
            shape, self.matrices, protocol, dtype, devices[0].type, kinds, runtime
        )
        self.memory = with_samples(full, subsets, protocol)
        if not self.has_every_role:
            self.memory = without_fisher(self.memory)
        free = min(map(free_memory, devices)) + already_placed(self.base, devices, dtype)
        free = int(runtime.memory or free)
        self.plan = plan(self.memory, free, len(devices), runtime.batch_tokens)
        self.placement = Placement(
            self.matrices, devices[: self.plan.devices], dtype, protocol.merge_as
        )
        if devices[0].type != "cpu":
            self.placement.spare = int(USABLE * free) - self.plan.bytes
        self.runner = Runner(
            self.placement,
            self.plan,
            protocol,
            runtime,
            self.base,
            subsets[0],
            self.memory,
            devices,
        )

    def variant(self, corpora: Sequence[Corpus] = (), **options: Any) -> Session:
        """The same models on other corpora, or under other options of the protocol."""
        self.placement.clear()  # so that the new plan finds the memory free
        protocol = self.protocol.model_copy(update=options)
        return replace(self, corpora=list(corpora or self.corpora), protocol=protocol)

    def of_role(self, role: Role) -> list[Corpus]:
        return [corpus for corpus in self.corpora if corpus.role == role]

    @property
    def has_every_role(self) -> bool:
        """As the shifts need."""
        return all(map(self.of_role, ROLES))

    def samples_of(self, role: Role) -> list[Sample]:
        """Each drawn sample once. The role's corpora take turns, so that any start has them all.

        With no corpus of that role there are none, but for generic the built-in text stands in.
        """
        if role == "generic" and not self.of_role(role):
            return self.built_in
        drawn = [
            {sample.ids: sample for subset in drawn.subsets for sample in subset}.values()
            for corpus, drawn in zip(self.corpora, self.draws, strict=True)
            if corpus.role == role
        ]
        return [sample for turn in zip_longest(*drawn) for sample in turn if sample]

    @cached_property
    def built_in(self) -> list[Sample]:
        return [sample for one in built_in_generic() for sample in self.encoder.samples(one)]

    def all_warnings(self) -> list[Notice]:
        own = [warning for corpus in self.corpora for warning in corpus.warnings]
        across = mixups(self.corpora, self.draws, self.protocol, for_shifts=self.has_every_role)
        return [*own, *across, *self.warnings]

    def tell(self, warnings: Iterable[Notice]) -> None:
        """Show them while there is still time to stop. With --quiet they wait for the end."""
        for warning in warnings if logger.isEnabledFor(logging.INFO) else ():
            if warning not in self.told:
                logger.info(f"warning: {warning}")
                self.told.append(warning)

    def environment(self) -> dict[str, str]:
        return {
            "llm-triage": __version__,
            "python": platform.python_version(),
            **{library: metadata.version(library) for library in LIBRARIES},
            "device": device_kind(self.placement.devices[0]),
            "finished": now(),
        }

    def fingerprint(self, weights: Weights) -> str:
        return self.fingerprinter()(weights)

    @cached_property
    def base_fingerprint(self) -> str:
        return self.fingerprint(self.base.read())

    @cached_property
    def samples_fingerprint(self) -> str:
        """With no corpus, it still tells one tokenizer from another."""
        drawn = [contents(subset) for drawn in self.draws for subset in drawn.subsets]
        return key_of(drawn or [self.tokenizer.encode(string.printable), self.encoder.template])

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(self.encoder, self.protocol)

    @cached_property
    def reference(self) -> Source | None:
        """The model of --reference. By default the earlier run's, while it is unchanged."""
        given, earlier = self.request.evidence.shared.reference, self.request.earlier
        if given is not None:
            return self._open_reference(given)
        if earlier is None or earlier.reference is None or earlier.inputs is None:
            return None
        with suppress(InputError):
            source = self._open_reference(where_now(earlier.reference.source or "", earlier.inputs))
            if self.fingerprint(source.read()) == earlier.reference.fingerprint:
                return source
        logger.warning(
            "the audit's reference model is gone or has changed. Name one with --reference"
        )
        return None

    def _open_reference(self, given: object) -> Source:
        runtime = self.request.runtime
        source = open_checkpoint(given, self.base, runtime)
        check_shapes(self.base.shape, source.shape, "--reference")
        notices = check_tokenizer(self.tokenizer, self.base, source, "--reference", runtime)
        return replace(source, notices=source.notices + notices)

    @cached_property
    def holdout(self) -> list[Corpus]:
        """The corpora of --holdout. By default the earlier run's."""
        given: object = self.request.evidence.shared.holdout
        inputs = self.request.earlier and self.request.earlier.inputs
        if not is_given(given) and inputs:
            given = tuple(where_now(spec, inputs) for spec in inputs.holdout)
        if not is_given(given):
            return []
        corpora = open_corpora(given, cast(Role, "holdout"), self.protocol, self.request.runtime)
        for corpus in corpora:
            if any(np.isin(corpus.keys, forget.keys).any() for forget in self.of_role("forget")):
                message = "some of its texts are in the forget set too. Take them out of --holdout"
                raise InputError(message, corpus.source)
        return corpora

    def check_ids(self, samples: Iterable[Sample]) -> None:
        largest = max(max(sample.ids) for sample in samples)
        for name, source in [("the base", self.base), *self.checkpoints.items()]:
            if largest >= vocabulary(source.shape):
                raise InputError(
                    "has no embedding for some of the tokenizer's ids. "
                    "Name the tokenizer that it was trained with, with --tokenizer",
                    name,
                )

    def check_prompts(self, samples: Sequence[Sample]) -> list[Notice]:
        """Refuse ids that a model lacks, and warn of prompts that will be cut."""
        self.check_ids(samples)
        long = sum(len(sample.ids) > self.context for sample in samples)
        message = (
            f"{long} of {len(samples)} prompts are longer than the model's context of "
            f"{self.context} tokens, and lose their start"
        )
        return [Notice(code="prompts-cut", message=message)] if long else []


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def open_session(request: Request) -> Session:
    """Raises InputError for whatever can be found wrong without running a model."""
    protocol, runtime = request.full_protocol(), request.runtime
    found = discover(request.named_checkpoints(), request.base)
    if unknown := sorted(request.tags.keys() - found.sources.keys() - {""}):
        cure = suggestion(unknown[0], list(found.sources))
        raise InputError(f"--tag names no checkpoint. {cure}", unknown[0])
    if request.out is not None:
        ensure_writable(request.out)
    saved = Cache(runtime)
    devices = pick_devices(runtime.device, runtime.gpus)
    needed = request.roles_at_hand() if request.earlier else request.evidence.needs
    corpora = open_roles(
        request.full_roles(), request.benchmark, request.data_dir, protocol, runtime, needed
    )

    base = open_base(request.base, runtime)
    tokenizer = load_tokenizer(base, request.tokenizer, runtime)
    checkpoints = {}
    for name, given in found.sources.items():
        source = open_checkpoint(given, base, runtime)
        if not found.fits(name, partial(check_shapes, base.shape, source.shape, name)):
            continue
        notices = source.notices + check_tokenizer(tokenizer, base, source, name, runtime)
        notices += check_chat_template(tokenizer, source) if protocol.chat_template else []
        tags = found.tags(name) | source.tags
        checkpoints[name] = replace(
            source,
            tags=tags | request.tags.get("", {}) | request.tags.get(name, {}),
            notices=notices + mismatches(source.spec, request.benchmark, corpora, protocol),
        )
    warnings = [*base.notices, *found.warnings()]
    hashes = cache(lambda: Fingerprinter(base.read()))
    return Session(
        request, protocol, base, checkpoints, tokenizer, corpora, saved, devices, warnings, hashes
    )
