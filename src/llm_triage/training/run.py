"""What `unlearn` and `finetune` share: the starting model, and a loop that saves and resumes."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor

from llm_triage.core.progress import logger, quietly
from llm_triage.core.records import Notice, Tags
from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.errors import InputError
from llm_triage.models.devices import (
    context_length,
    dtype_name,
    free_memory,
    pick_device,
    pick_dtype,
)
from llm_triage.models.sources import load_tokenizer, open_base, private_copy
from llm_triage.models.targets import decoder_blocks, find_targets
from llm_triage.models.weights import Fingerprinter
from llm_triage.training.folder import RunFolder, Save
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Loop, Row, workers
from llm_triage.training.options import Training, TrainingRuntime
from llm_triage.training.seen import Layers, with_texts
from llm_triage.training.sharding import shard_count

MAX_LENGTH = 512


class StartingModel:
    """The model that a run starts from. Its files are checked now, and its weights read later."""

    def __init__(
        self, model: object, tokenizer: object, training: Training, runtime: TrainingRuntime
    ) -> None:
        self.training, self.runtime = training, runtime
        self._source = open_base(model, runtime)
        self.shape = self._source.shape
        if training.targets:
            find_targets(self.shape, training.targets)
        self.tokenizer = load_tokenizer(self._source, tokenizer, runtime)
        self.dtype = pick_dtype(training.dtype, pick_device(runtime.device))
        spec = self._source.spec or self.shape.name_or_path or ""
        folder = Path(spec).expanduser()
        self.name = str(folder.resolve()) if spec and folder.is_dir() else spec

    def encoder(self, reading: Reading, default: int = MAX_LENGTH, reserved: int = 0) -> Encoder:
        """`reserved` positions of the context are taken by a soft prompt."""
        room = context_length(self.shape.config) - reserved
        if room < 2:
            raise InputError("the prompt fills the model's context. Lower --virtual-tokens")
        return Encoder(self.tokenizer, reading, min(self.training.max_length or default, room))

    def fingerprint(self) -> str:
        weights = self._source.read()
        return Fingerprinter(weights)(weights)

    def least_bytes(self, usual: bool = True) -> int:
        """On each device: the weights, and for those in training a gradient and two moments.

        Activations come on top. Unless it is `usual`, what a method trains is not known.
        """
        training, count = self.training, self.shape.num_parameters()
        if training.lora or not usual:
            return int(count * self.dtype.itemsize)
        in_blocks = sum(p.numel() for b in decoder_blocks(self.shape) for p in b.parameters())
        outside, inside = 4 * (count - in_blocks), 4 * in_blocks
        if training.targets:
            outside = count - in_blocks
            inside = in_blocks + 3 * sum(m.size for m in find_targets(self.shape, training.targets))
        entries = max(count, outside + inside // shard_count())  # it is loaded whole
        return int(entries * max(4, self.dtype.itemsize))

    def check_fits(self, usual: bool = True) -> None:
        if shard_count() > 1 and not self.training.lora and self.dtype == torch.float16:
            raise InputError("FSDP does not train in float16. Give --dtype bfloat16")
        needed, free = self.least_bytes(usual), free_memory(pick_device(self.runtime.device))
        if needed > free:
            shard = "Add --lora, or shard it over more GPUs with `accelerate launch --use_fsdp`"
            raise InputError(
                f"this training needs over {needed / 1e9:.3g} GB on each device, and "
                f"{free / 1e9:.3g} GB are free. "
                + ("Use --dtype bfloat16, or a larger device" if self.training.lora else shard),
                reason="too-large",
            )

    def has_work(self, folder: RunFolder, text: str, usual: bool = True) -> bool:
        """False if `folder` holds this run, finished. `text` is the fingerprint of its text."""
        inputs = {"text": text, "model": self.fingerprint()}
        done = folder.is_finished(inputs)
        for theirs in gather_object([inputs]) if workers() else ():  # all look before one writes
            if differing := [name for name in inputs if theirs[name] != inputs[name]]:
                raise InputError(
                    f"the workers' {differing[0]} differs. Give all of them the same files. A "
                    "model that you load yourself needs FSDP_CPU_RAM_EFFICIENT_LOADING=false"
                )
        if done:
            with quietly(self.runtime.quiet):
                logger.info(f"{folder.path} already holds this run.")
            warnings_in(folder.record)
        else:
            self.check_fits(usual)
        return not done

    def seen(self, samples: Iterable[Sample]) -> Layers:
        """Its own record, and that of `samples`. A document's windows are joined again."""
        documents = groupby(samples, lambda sample: sample.document)
        texts = (" ".join(sample.text for sample in windows) for _, windows in documents)
        return with_texts(self._source.folder or (Path(self.name) if self.name else None), texts)

    def copy(self) -> Any:
        """A private one, to run and not to train."""
        return private_copy(self._source.read(), self.runtime, self.training.dtype)

    def learner(self) -> Learner:
        """A private copy. Weights that are trained stay in float32, where small steps survive."""
        master = not self.training.lora and self.dtype.itemsize == 2
        dtype: Any = "float32" if master else dtype_name(self.dtype)
        weights = self._source.read()
        warn_all(self._source.notices + weights.notices)
        if weights.quantised:
            logger.warning("the model is quantised. It is trained dequantised, at its full size")
        model = private_copy(weights, self.runtime, dtype)
        model.name_or_path = self.name  # an adapter records this as its base
        return Learner(model, self.tokenizer, self.dtype)


def warn_all(warnings: Iterable[Notice]) -> None:
    for warning in warnings:
        logger.warning(warning)


def warnings_in(facts: dict[str, Any]) -> list[Notice]:
    """Repeat the warnings of earlier work: they hold whether or not it is done again."""
    warnings = [Notice(**warning) for warning in facts.get("warnings", [])]
    warn_all(warnings)
    return warnings


def fingerprint(samples: Iterable[Sample], *facts: object) -> str:
    digest = hashlib.sha256(json.dumps(facts).encode())
    for sample in samples:
        digest.update(repr((sample.ids, sample.scored)).encode())
    return digest.hexdigest()


@dataclass
class ResumableLoop:
    """A loop whose progress is kept in a folder."""

    folder: RunFolder
    loop: Loop
    tags: Tags
    save: Save
    seen: Layers
    warnings: list[Notice] = field(default_factory=list)
    state: dict[str, Tensor] = field(default_factory=dict)
    """Tensors to keep beside the loop's own, under names of their own."""
    update_state: Callable[[Row], None] = lambda row: None

    def train(self, started: float) -> None:
        """Take the remaining steps. `started` is when the work that is not yet saved began."""
        loop, every = self.loop, self.loop.training.save_every

        def keep() -> None:
            nonlocal started
            due = time.monotonic() - started >= loop.runtime.resume_every
            if any(gather_object([due])) if loop.learner.sharded else due:
                tensors, facts = loop.state()
                self.folder.write_state(tensors | self.state, facts | self._facts())
                started = time.monotonic()

        def after_step(done: int) -> None:
            self.update_state(loop.log[-1])
            self.folder.write_log(loop.log[-1:], append=True)
            if every and done % every == 0:
                with loop.learner.gathered():
                    self.folder.write_checkpoint(self.save, self._facts(), self.seen, done)
            if done < loop.schedule.steps:
                keep()

        if loop.log:
            logger.info(f"Resuming after step {len(loop.log)} of {loop.schedule.steps}.")
        self.folder.write_log(loop.log)
        keep()
        loop.run(str(self.tags["method"]), after_step)

    def finish(self, save: Save | None = None) -> None:
        with self.loop.learner.gathered():
            self.folder.write_checkpoint(save or self.save, self._facts(), self.seen)
        if group := workers():
            group.wait_for_everyone()

    def _facts(self) -> dict[str, Any]:
        return {
            "tags": self.tags | {"step": len(self.loop.log)},
            "warnings": [warning.model_dump() for warning in self.warnings],
        }
