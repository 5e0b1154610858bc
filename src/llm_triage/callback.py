"""A cheap audit during training with the transformers Trainer."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from peft import PeftModel
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from llm_triage.core.progress import logger, quietly
from llm_triage.core.settings import ROLES, Protocol, Runtime, reject_unknown, take
from llm_triage.errors import InputError, TriageError
from llm_triage.evidence.harm.finding import harm_size
from llm_triage.evidence.knowledge.trade_off import recoverable
from llm_triage.evidence.registry import FLAGS, KEYWORDS, KINDS, assess, select, settle
from llm_triage.models.devices import is_out_of_memory
from llm_triage.models.weights import twin
from llm_triage.pipeline.check import check_results
from llm_triage.pipeline.conditions import ClassCondition, Condition, parse_conditions
from llm_triage.pipeline.driver import add_evidence, input_warnings, new_results, plan_evidence
from llm_triage.pipeline.folder import AuditFolder
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.request import Request, Selection
from llm_triage.session.session import open_session
from llm_triage.verdict.record import Verdict
from llm_triage.verdict.rule import SURE

CHEAP = {"metrics": ["cofi"], "samples": 32, "subsets": 2, "sketch": 16, "quiet": True}


class TriageCallback(TrainerCallback):
    """Audit the model against where it started, every `every` steps and at the end.

    The shifts go to standard error and into the Trainer's `state.log_history`, under
    `triage/forget`, `triage/adjacent` and so on. Training is not affected: the audit runs on a
    twin of the model, and puts every random generator back.

    Args:
        forget, adjacent, generic, benchmark, data_dir: The corpora, as for `audit`.
        every: Optimiser steps between audits.
        base: The model to compare with. Default: the trained weights are copied to the CPU when
            training begins. Needed when training resumes from a checkpoint.
        tokenizer: Default: the Trainer's `processing_class`.
        out: A folder for `results.json` and `report.html`, with one checkpoint for each audit.
        log: Takes each row in place of the log history. `trainer.log` reaches every tracker.
        stop_when: Conditions, as `check` takes them. Training stops at the first audit that meets
            them all. The evidence that they name is measured, as if it had been asked for.
        options: Those of `audit`. The defaults here are `samples=32, subsets=2, sketch=16`.

    Example:
        trainer.add_callback(TriageCallback(forget=f, adjacent=a, generic=g, every=20))
    """

    def __init__(
        self,
        *,
        forget: object = None,
        adjacent: object = None,
        generic: object = None,
        every: int = 50,
        benchmark: str | None = None,
        data_dir: str | Path | None = None,
        base: object = None,
        tokenizer: object = None,
        out: str | Path | None = None,
        log: Callable[[dict[str, float]], object] | None = None,
        stop_when: str | Sequence[str] = (),
        accept_left_out: bool = False,
        **options: Any,
    ) -> None:
        reject_unknown(options, Protocol, Runtime, also=KEYWORDS)
        self._conditions, self._accept_left_out = parse_conditions(stop_when), accept_left_out
        if not isinstance(every, int) or every < 1:
            raise InputError(f"every cannot be {every!r}: give a whole number of steps, 1 or more")
        self._asked = Request(
            base,
            {},
            dict(zip(ROLES, (forget, adjacent, generic), strict=True)),
            benchmark=benchmark,
            data_dir=None if data_dir is None else Path(data_dir),
            tokenizer=tokenizer,
            protocol=take(Protocol, CHEAP | options),
            runtime=take(Runtime, CHEAP | options),
            evidence=_evidence(options, self._conditions),
            out=None if out is None else Path(out).expanduser(),
        )
        if "cofi" not in self._asked.protocol.metrics:
            raise InputError("the callback logs CoFi shifts. Put cofi among the metrics")
        self._every, self._log, self._audited = every, log, 0
        self._request: Request | None = None
        self.results: Results | None = None
        """What `results.json` would hold, with one checkpoint for each audit so far."""
        self.stopped_at: int | None = None
        """The step at which the conditions of `stop_when` were met."""

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if args.fsdp or args.deepspeed:
            raise InputError("a sharded model cannot be audited as it trains. Audit what it saves")
        if self._asked.base is None and state.global_step:
            raise InputError("training resumes, so the starting weights are gone. Pass base=")
        self.stopped_at = None
        if not state.is_world_process_zero:
            return
        request, model = settle(self._asked), given["model"]
        self._cache = tempfile.TemporaryDirectory(prefix="llm-triage-")  # for the base's Fishers
        runtime = request.runtime.model_copy(
            update={"cache_dir": request.runtime.cache_dir or Path(self._cache.name)}
        )
        request = replace(
            request,
            base=_snapshot(model) if request.base is None else request.base,
            checkpoints={"start": model},
            tokenizer=request.tokenizer or given.get("processing_class"),
            runtime=runtime,
        )
        with _generators_kept(), quietly(request.runtime.quiet):
            session = open_session(request)  # bad input fails now, not after the first hour
            planned = plan_evidence(session)
        for warning in [*session.all_warnings(), *input_warnings(planned)]:
            logger.warning(warning)
        roles = {role: session.of_role(role) for role in ROLES}
        self._request = replace(request, roles=roles)
        self.results, self._audited = None, state.global_step

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if state.global_step % self._every == 0 or control.should_training_stop:
            self._audit(given["model"], state, control)
            if self._conditions:  # only the first worker audits, and all have to stop
                (self.stopped_at,) = broadcast_object_list([self.stopped_at])
                control.should_training_stop |= self.stopped_at is not None

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if self._request:
            self._audit(given["model"], state, control)
            self._request = None
            self._cache.cleanup()

    def _audit(self, model: object, state: TrainerState, control: TrainerControl) -> None:
        step, name = state.global_step, f"step-{state.global_step}"
        if self._request is None or step == self._audited:
            return
        self._audited = step
        request = replace(self._request, checkpoints={name: model}, tags={name: {"step": step}})
        try:
            with _generators_kept(), quietly(request.runtime.quiet):
                session = open_session(request)
                results = new_results(session)
                with torch.enable_grad():
                    add_evidence(session, plan_evidence(session), results, AuditFolder(None))
                self._keep(results, request.out)
        except Exception as error:  # a full disk or GPU must not cost the training run
            if not isinstance(error, TriageError | OSError) and not is_out_of_memory(error):
                raise
            logger.warning(f"the audit at step {step} failed: {error}")
            return
        checkpoint = results.checkpoints[0]
        if checkpoint.verdict is None:
            logger.warning(f"the audit at step {step} failed: {checkpoint.error}")
            return
        logger.info(f"triage, step {step}: {_summary(checkpoint.verdict)}{_findings(checkpoint)}")
        if self._conditions and self._meets_conditions(results):
            logger.info(f"triage, step {step}: the conditions are met, so training stops")
            self.stopped_at = step
        row = _row(checkpoint.verdict) | _trade_off(checkpoint)
        if self._log is None:
            state.log_history.append(row | {"step": step})
        else:
            due = control.should_log  # Trainer.log clears it, which would lose this step's loss
            self._log(row)
            control.should_log = due

    def _meets_conditions(self, results: Results) -> bool:
        outcome = check_results(results, self._conditions, (), self._accept_left_out)
        for finding in outcome.findings:
            if finding.status == "not measured":
                logger.warning(f"this cannot stop the training: {finding}")
        return outcome.passed

    def _keep(self, results: Results, out: Path | None) -> None:
        earlier = self.results.checkpoints if self.results else []
        self.results = results.model_copy(update={"checkpoints": earlier + results.checkpoints})
        assess(self.results)
        with AuditFolder(out) as folder, nullcontext() if earlier else folder.keeping_earlier():
            folder.save(self.results)


def _evidence(options: dict[str, Any], conditions: Sequence[Condition]) -> Selection:
    """What the options ask for, and what the conditions need."""
    fields = {c.path[0] for c in conditions if not isinstance(c, ClassCondition)}
    needed = [kind for kind in KINDS.values() if fields & {*kind.fields}]
    for kind in needed:
        if kind.name not in FLAGS or options.get(kind.name) is False:
            raise InputError("stop_when needs evidence that is not measured here", kind.name)
    # Stopping is no release, so a LoRA in training need not be merged first.
    in_place = {"inseparable_adapters": True} if "knowledge" in fields else {}
    return select({kind.name: True for kind in needed} | in_place | options)


def _snapshot(model: Any) -> Any:
    """The model as it is now. Only weights that training can change are copied."""
    if isinstance(model, PeftModel) and model.active_peft_config.is_prompt_learning:
        model = model.get_base_model()
    return twin(model, lambda w: w.detach().to("cpu", copy=True) if w.requires_grad else w)


@contextmanager
def _generators_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _row(verdict: Verdict) -> dict[str, float]:
    row: dict[str, float | None] = {role: getattr(verdict, role).mean for role in ROLES}
    row |= {name: getattr(verdict, name) for name in ("adjacency_gap", "globality", "confidence")}
    return {f"triage/{name}": value for name, value in row.items() if value is not None}


def _summary(verdict: Verdict) -> str:
    shifts = ", ".join(f"{role} {getattr(verdict, role).mean:.2f}%" for role in ROLES)
    holds = {"uncertain": (verdict.confidence or 0) < SURE, "uncalibrated": not verdict.calibrated}
    caveats = ", ".join(caveat for caveat, applies in holds.items() if applies)
    return f"CoFi {shifts}: {verdict.label}" + (f" ({caveats})" if caveats else "")


def _trade_off(checkpoint: Checkpoint) -> dict[str, float]:
    left = checkpoint.knowledge and recoverable(checkpoint.knowledge)
    sizes = {"recoverable": left, "harm": checkpoint.harm and harm_size(checkpoint.harm)}
    return {f"triage/{name}": size.value for name, size in sizes.items() if size}


def _findings(checkpoint: Checkpoint) -> str:
    found, harm = checkpoint.knowledge, checkpoint.harm
    return f"; knowledge={found.finding}, harm={harm.finding}" if found and harm else ""
