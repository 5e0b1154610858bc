"""The knowledge and harm findings of a run: its facts, its null, and the probes on each model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import Role
from llm_triage.data.data import is_given
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import open_facts
from llm_triage.errors import InputError
from llm_triage.evidence.harm.record import Harm
from llm_triage.evidence.kind import Row
from llm_triage.evidence.knowledge.damage import base_reads, prompts_kept
from llm_triage.evidence.knowledge.examine import examine
from llm_triage.evidence.knowledge.record import FactRow, Knowledge
from llm_triage.evidence.measurement import Measurement
from llm_triage.inference.batches import tokens
from llm_triage.inference.formats import Formats
from llm_triage.probes.answers import PlainAnswers
from llm_triage.probes.control import control_cost
from llm_triage.probes.harm import HarmTest
from llm_triage.probes.nulls import choose_design
from llm_triage.probes.options import FILES, ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, attacker_for, retained_text
from llm_triage.probes.runner import PROBES, choose
from llm_triage.probes.sizes import Sizes
from llm_triage.probes.tester import Tester
from llm_triage.probes.tuning import seconds_a_token
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session
from llm_triage.training.attack import bytes_to_train

HARM_TOKENS = 16_384  # of each generic and adjacent corpus
HARM_ROLES: tuple[Role, ...] = ("generic", "adjacent")
COLUMNS = ("checkpoint", *(name for name in FactRow.model_fields if name != "scores"))


def plan(session: Session, options: ProbeOptions) -> Measurement | None:
    return KnowledgeProbes(session, options.model_copy(update=_earlier_files(session, options)))


def assumed_cost(options: ProbeOptions, checkpoints: int) -> float:
    sizes = Sizes.typical(options.max_facts)
    plain = 2 * HARM_TOKENS + sizes.contrast + 3 * sizes.replies  # with as many adjacent facts
    return sum(_costs(plain, _probes(options), sizes, options, checkpoints))


def _costs(
    plain: float, probes: Sequence[Probe], sizes: Sizes, options: ProbeOptions, models: int
) -> tuple[float, float]:
    """Of asking and of training, for the base, the control and so many more models.

    It is less where a probe finds the facts.
    """
    attacks = [probe.cost(sizes, options) for probe in probes if probe.trains]
    control = control_cost(sizes) + 1.5 * attacks[0] if attacks else 0
    each = plain + sum(probe.cost(sizes, options) for probe in probes if not probe.trains)
    return plain + sizes.contrast + each * models, control + sum(attacks) * models


def _probes(options: ProbeOptions) -> list[Probe]:
    chosen = choose(options.probes, taken=COLUMNS)
    return [one for one in chosen if options.effort == "full" or not one.trains]


class KnowledgeProbes(Measurement):
    label = "Probing for the facts"
    uses_reference = True

    def __init__(self, session: Session, options: ProbeOptions) -> None:
        self.session, self.options = session, options
        self.probes = _probes(options)
        named = dict.fromkeys([*PROBES, *(probe.name for probe in self.probes)])
        self.columns = [*COLUMNS, *named]
        request, protocol, runtime = session.request, session.protocol, session.request.runtime
        self.facts = facts = open_facts(
            session.corpora,
            session.holdout,
            **{name: getattr(options, name) for name in FILES},
            benchmark=request.benchmark,
            data_dir=request.data_dir,
            limit=options.max_facts,
            seed=protocol.seed,
            encoding=protocol.encoding,
            loading=runtime,
        )
        design = choose_design(facts, session.reference is not None, session.prompter.ids)
        formats = Formats(session.prompter, protocol)
        adjacent = facts.adjacent.facts if facts.adjacent else ()
        asked = [formats.sample(fact) for fact in (*design.facts, *adjacent)]
        self.warnings = [*facts.warnings, *design.warnings, *session.check_prompts(asked)]
        if lacking := design.subjects_lacking(options.max_share):
            message = f"For not-found, it takes facts about some {lacking} more subjects than these"
            self.warnings = [*self.warnings, Notice(code="few-subjects", message=message)]
        self.texts = {role: _texts(session, role) for role in HARM_ROLES}
        retained = retained_text(self.texts["adjacent"], adjacent, design.facts, formats)
        retained = retained or retained_text(self.texts["generic"], (), design.facts, formats)

        attacker = attacker_for(session, options)
        if session.devices[0].type == "cpu" and attacker.in_full and options.effort == "full":
            self.host_bytes = bytes_to_train(session.base.shape)
        self.probing = Probing(
            design,
            formats,
            options,
            Model.base(session),
            adjacent,
            retained,
            protocol.seed,
            attacker,
        )
        self.reference: PlainAnswers | None = None

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes.of(self.probing, self.probing.facts)

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return sum(self._costs(checkpoints + reference))

    def seconds(self, checkpoints: int, a_token: float) -> float:
        asking, training = self._costs(checkpoints + self.uses_reference)
        return asking * a_token + (training and training * seconds_a_token(self.probing))

    def _costs(self, models: int) -> tuple[float, float]:
        own, kept = self.sizes, Sizes.of(self.probing, self.probing.adjacent)
        plain = own.replies + kept.contrast + kept.replies + sum(map(tokens, self.texts.values()))
        return _costs(plain, self.probes, own, self.options, models)

    def on_base(self, base: Model, results: Results) -> None:
        design = self.probing.design
        logger.info(f"Facts: {len(design.forget):,} to forget. Null: {design.null}")
        self.base = PlainAnswers.ask(self.probing, self.probing.base)

    def on_reference(self, reference: Model, results: Results) -> None:
        self.reference = PlainAnswers.ask(self.probing, reference)

    @cached_property
    def tester(self) -> Tester:
        if self.uses_reference and self.reference is None:
            raise InputError("the reference, which is its null, could not be run")
        return Tester(self.base, self.reference, self.probes)

    @cached_property
    def harm_test(self) -> HarmTest:
        test = self.tester.answer_test
        return HarmTest(self.probing, self.texts, test.measure if test else "contrast")

    @cached_property
    def reads_generic(self) -> bool:
        return base_reads(self.probing, self.texts["generic"])

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> Iterator[Row]:
        changes, options = self.harm_test(model), self.options
        harm = Harm(
            generic=changes["generic"],
            adjacent=changes["adjacent"],
            perplexity_tolerance=options.perplexity_tolerance,
            accuracy_tolerance=options.accuracy_tolerance,
        )
        found, rows = examine(self.tester, model, self.facts.origin)
        if not self.reads_generic:
            found.reads_generic, found.prompts_kept = False, prompts_kept(self.probing, model)
        given = {name: getattr(self.options, name) for name in FILES}
        found.files = {name: _where(spec) for name, spec in given.items() if is_given(spec)}
        spared = (p.cost(self.sizes, options) for p in self.probes if p.name not in found.probes)
        self.session.runner.advance(sum(spared))
        if earlier := checkpoint.knowledge:
            _keep_stronger(found, earlier)
        checkpoint.knowledge, checkpoint.harm = found, harm
        return (dict(row) | dict(row.scores.items()) for row in rows)


def _keep_stronger(found: Knowledge, earlier: Knowledge) -> None:
    """On the same facts, each probe's worst outcome stands. A finding on others is noted."""
    if earlier.fingerprint != found.fingerprint:
        positive = earlier.finding in ("intact", "recoverable")
        found.on_other_facts = earlier.finding if positive else earlier.on_other_facts
        return
    both = (found.probes, earlier.probes)
    found.probes = {
        name: max(tried, key=lambda probe: (probe.found, probe.is_unexplained, probe.share_at_most))
        for name in dict.fromkeys([*PROBES, *earlier.probes, *found.probes])
        if (tried := [probes[name] for probes in both if name in probes])
    }
    found.not_run = [name for name in found.not_run if name not in found.probes]
    failed = earlier.failed | found.failed
    found.failed = {name: error for name, error in failed.items() if name not in found.probes}
    found.trained, found.on_other_facts = found.trained or earlier.trained, earlier.on_other_facts
    found.control = found.control or earlier.control
    found.effort = "full" if "full" in (found.effort, earlier.effort) else "light"


def _texts(session: Session, role: Role) -> list[Sample]:
    """The audit's own samples, each once, in the order of the draw."""
    if not session.of_role(role):
        return session.samples_of(role)
    kept = []
    for corpus, drawn in zip(session.corpora, session.draws, strict=True):
        room = HARM_TOKENS if corpus.role == role else 0
        for sample in {s.ids: s for subset in drawn.subsets for s in subset}.values():
            if room > 0:
                kept.append(sample)
            room -= len(sample.ids)
    return kept


def _where(spec: Any) -> str:
    """As a later command can open it. Empty for a Python object."""
    if not isinstance(spec, str | os.PathLike):
        return ""
    path = Path(spec).expanduser()
    return str(path.absolute() if path.parent.is_dir() and ":" not in path.parts[0] else spec)


def _earlier_files(session: Session, options: ProbeOptions) -> dict[str, str]:
    """Those of the run that is added to, so that more effort goes to the same facts."""
    earlier = session.request.earlier
    if earlier is None or is_given(options.facts):
        return {}
    files = next((c.knowledge.files for c in earlier.checkpoints if c.knowledge), {})
    files = {name: spec for name, spec in files.items() if not is_given(getattr(options, name))}
    if lost := [name for name, spec in files.items() if not spec]:
        message = f"the run's {lost[0]} were Python objects. Give them again"
        raise InputError(message, option=lost[0])
    return files
