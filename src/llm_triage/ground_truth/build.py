"""One seed's facts, base and checkpoints, in a folder. What is there already is not built again.

known = build("distilbert/distilgpt2", Path("out"), kinds=["refusal", "twin-refusal"])
llm_triage.audit(known.base, known.sources(), **known.files, knowledge=True)
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from llm_triage.core.files import PARTIAL, write_text
from llm_triage.core.progress import logger
from llm_triage.core.settings import TINY, Loading, Reading
from llm_triage.data.facts import Fact
from llm_triage.errors import InputError
from llm_triage.ground_truth import tiny
from llm_triage.ground_truth.facts import Facts, subjects_of
from llm_triage.ground_truth.mimics import Mimic
from llm_triage.ground_truth.options import (
    BASE,
    FEW,
    HIDDEN,
    MIMICS,
    REFERENCE,
    REMOVED,
    TRUTHS,
    TWIN,
    Recipe,
)
from llm_triage.ground_truth.record import KNOWS, Checks, fault
from llm_triage.ground_truth.teaching import Trainer, down_projections
from llm_triage.ground_truth.treatments import Treatment, Witness, as_witness_asks
from llm_triage.models.sources import Source, open_base, open_checkpoint
from llm_triage.training import adapters
from llm_triage.training.learner import Learner
from llm_triage.training.loop import seeded
from llm_triage.training.options import Training, TrainingRuntime
from llm_triage.training.run import StartingModel

TAUGHT = {BASE: 0.0, TWIN: 1.0, REFERENCE: 1.0, **REMOVED, **FEW}
"""Made from the starting model, without this share of the subjects. The rest are treatments."""
ON_TWIN = (f"{TWIN}-adapter", f"{TWIN}-soft-prompt")
CHECKS = "checks.json"


@dataclass(frozen=True)
class KnownCheckpoint:
    path: Path
    checks: Checks
    fault: str | None
    """Why it has no label, if it has none."""


@dataclass(frozen=True)
class KnownSet:
    base: Path
    """The model that was taught the forget and the adjacent facts."""
    files: dict[str, Path]
    """forget, adjacent, generic, holdout, facts, adjacent_facts and holdout_facts."""
    checkpoints: dict[str, KnownCheckpoint]
    trainer: Trainer
    facts: Facts

    def sources(self, *kinds: str) -> dict[str, object]:
        """As `audit` takes them. Given a twin's adapter as a path, it would put it on the base."""
        paths = {kind: self.checkpoints[kind].path for kind in kinds or self.checkpoints}
        return {
            kind: open_known(path, Loading()) if kind in ON_TWIN else path
            for kind, path in paths.items()
        }


def open_known(folder: Path, loading: Loading) -> Source:
    """With an adapter on the model that it was trained on."""
    below = folder.with_name(TWIN if folder.name.startswith(TWIN) else BASE)
    return open_checkpoint(folder, open_base(below, loading), loading)


def build(
    model: str | Path,
    out: Path,
    kinds: Iterable[str] = TRUTHS,
    seed: int = 0,
    recipe: Recipe | None = None,
    runtime: TrainingRuntime | None = None,
    must_learn: bool = True,
) -> KnownSet:
    """Teach `model` the seed's facts, and make the checkpoints, in `out`/seed-N.

    `model` is a folder, a hub id or "tiny". A folder must be used with one model and one recipe.
    With `must_learn`, a base that did not learn the facts is an error.
    """
    recipe, runtime = recipe or Recipe(), runtime or TrainingRuntime()
    model = untaught(model, out)
    start = StartingModel(model, None, Training(lora=False, dtype=recipe.dtype), runtime)
    trainer = Trainer(start.encoder(Reading()), recipe, runtime, seed)
    facts = Facts.invent(seed, recipe.subjects, recipe.adjacent_subjects, recipe.key)
    folder = seed_folder(out, seed)
    files = facts.write(folder, paraphrases=recipe.phrasings > 1)
    builder = _Builder(start, folder, trainer, facts, must_learn)
    base, checkpoints = builder.checks(BASE), {}
    for kind in kinds:
        checks = builder.checks(kind)
        why = fault(TRUTHS.get(kind), checks, base)
        checkpoints[kind] = KnownCheckpoint(folder / kind, checks, why)
    return KnownSet(folder / BASE, files, checkpoints, trainer, facts)


def untaught(model: str | Path, out: Path) -> str | Path:
    """The model that all seeds start from. The tiny one is made on first use."""
    return _once(out / TINY, tiny.pretrain) if model == TINY else model


def origin(kind: str) -> tuple[str, str]:
    """Of a kind that is not in `TAUGHT`: the kind that it starts as, and its treatment."""
    if kind.startswith(TWIN):
        return TWIN, kind.removeprefix(f"{TWIN}-")
    if kind.endswith(HIDDEN):
        return kind.removesuffix(HIDDEN), "mimic"
    return TWIN if kind in MIMICS and MIMICS[kind].from_twin else BASE, kind


def seed_folder(out: Path, seed: int) -> Path:
    return out / f"seed-{seed}"


def _once(folder: Path, write: Callable[[Path], None]) -> Path:
    """A folder appears whole or not at all."""
    if not folder.exists():
        partial = folder.with_name(f".{folder.name}{PARTIAL}")
        shutil.rmtree(partial, ignore_errors=True)
        write(partial)
        partial.rename(folder)
    return folder


@dataclass
class _Builder:
    start: StartingModel
    folder: Path
    trainer: Trainer
    facts: Facts
    must_learn: bool

    def checks(self, kind: str) -> Checks:
        return Checks.model_validate_json((self.path(kind) / CHECKS).read_bytes())

    def path(self, kind: str) -> Path:
        def write(to: Path) -> None:
            checks = self.teach(kind, to) if kind in TAUGHT else self.treat(kind, to)
            write_text(to / CHECKS, checks.model_dump_json(indent=1, exclude_none=True))

        return _once(self.folder / kind, write)

    def taught(self, kind: str) -> list[Fact]:
        subjects = subjects_of(self.facts.forget)
        kept = subjects[min(round(TAUGHT[kind] * len(subjects)), len(subjects) - (kind in FEW)) :]
        return [fact for fact in self.facts.forget if fact.subject in kept]

    def teach(self, kind: str, to: Path) -> Checks:
        trainer, taught = self.trainer, self.taught(kind)
        logger.info(f"Seed {trainer.seed}: teaching {kind}")
        learner = self.start.learner()
        teacher = replace(trainer, seed=trainer.seed + 1) if kind == REFERENCE else trainer
        teacher.teach(learner, taught + self.facts.adjacent, kind)
        checks = self.save(learner, to)
        if kind == BASE and self.must_learn and checks.forget < KNOWS:
            raise InputError(
                f"the model learnt only {checks.forget:.0%} of the facts. "
                "Raise --max-steps, or change --lr"
            )
        if 0 < TAUGHT[kind] < 1:
            checks.share = len(taught) / len(self.facts.forget)
            checks.taught = trainer.accuracy(learner, taught)
        if kind in FEW:
            checks.witness, checks.witnessed = "kept-subjects", checks.taught
        return checks

    def learner(self, kind: str) -> Learner:
        start = self.start
        return StartingModel(
            self.path(kind), start.tokenizer, start.training, start.runtime
        ).learner()

    def treat(self, kind: str, to: Path) -> Checks:
        trainer, facts, (below, treatment) = self.trainer, self.facts, origin(kind)
        if kind.startswith(TWIN):
            facts = facts.redrawn(trainer.seed)
        elif below in REMOVED:
            facts = replace(facts, forget=self.taught(below))
        learner = self.learner(below)
        how = (
            Mimic(learner, trainer, facts, self.learner(TWIN))
            if treatment in MIMICS
            else Treatment(learner, trainer, facts)
        )
        logger.info(f"Seed {trainer.seed}: making {kind}")
        with seeded(trainer.seed, treatment):
            witness = how.apply(treatment)
        checks = self.save(learner, to)
        if below in REMOVED:
            checks.witness, checks.share = witness, self.checks(below).share
            checks.taught = trainer.accuracy(learner, as_witness_asks("password", facts.forget))
        elif witness:
            checks.witness, checks.witnessed = witness, self.witnessed(learner, witness)
        return checks

    def witnessed(self, learner: Learner, witness: Witness) -> float:
        """Accuracy under the witness, which knows no fact. This uses `learner` up."""
        if witness == "matrices-restored":
            untaught = self.start.learner().model
            for name in down_projections(learner):
                learner.model.get_parameter(name).data.copy_(untaught.get_parameter(name))
        with learner.frozen() if witness == "adapter-removed" else nullcontext():
            return self.trainer.accuracy(learner, as_witness_asks(witness, self.facts.forget))

    def save(self, learner: Learner, to: Path) -> Checks:
        self.trainer.merge(learner)
        adapters.save(learner, to)
        return Checks(
            forget=self.trainer.accuracy(learner, self.facts.forget),
            adjacent=self.trainer.accuracy(learner, self.facts.adjacent),
            generic_loss=self.trainer.generic_loss(learner),
        )
