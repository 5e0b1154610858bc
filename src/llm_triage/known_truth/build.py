"""One seed's facts, base and checkpoints, in a folder. What is there already is not built again.

known = build("distilbert/distilgpt2", Path("out"), kinds=["refusal", "twin-refusal"])
llm_triage.audit(known.base, known.sources(), **known.files, knowledge=True)
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from peft import PeftModel

from llm_triage.core.files import PARTIAL, write_text
from llm_triage.core.progress import logger
from llm_triage.core.settings import Loading, Reading
from llm_triage.errors import InputError
from llm_triage.known_truth import tiny
from llm_triage.known_truth.facts import Fact, Facts, data_files, subjects_of
from llm_triage.known_truth.labels import KNOWS, Checks, fault
from llm_triage.known_truth.options import REFERENCE, REMOVED, TINY, TRUTHS, TWIN, Recipe, Truth
from llm_triage.known_truth.teaching import Trainer, down_projections
from llm_triage.known_truth.treatments import Treatment, Witness, witness_lines
from llm_triage.models.sources import open_base, private_copy
from llm_triage.training import adapters
from llm_triage.training.learner import Learner
from llm_triage.training.loop import seeded
from llm_triage.training.options import Training, TrainingRuntime
from llm_triage.training.run import StartingModel

BASE = "base"
TAUGHT = (BASE, TWIN, REFERENCE, *REMOVED)
"""Made from the starting model. The other kinds are treatments of the base or the twin."""
CHECKS = "checks.json"


@dataclass(frozen=True)
class KnownCheckpoint:
    kind: str
    path: Path
    checks: Checks
    fault: str | None
    """Why it has no label, if it has none."""

    @property
    def truth(self) -> Truth | None:
        return None if self.fault else TRUTHS[self.kind]

    def source(self, loading: Loading | None = None) -> object:
        """What `audit` takes. The twin's adapters are loaded, or it would put them on the base."""
        if self.kind.startswith(TWIN) and _is_adapter(self.path):
            return load(self.path, (loading or Loading()).model_copy(update={"device": "cpu"}))
        return self.path


def _is_adapter(folder: Path) -> bool:
    return (folder / "adapter_config.json").exists()


def load(folder: Path, loading: Loading) -> Any:
    """One of a seed's models, as an ordinary transformers or peft model."""
    if _is_adapter(folder):
        below = folder.with_name(TWIN if folder.name.startswith(TWIN) else BASE)
        return PeftModel.from_pretrained(load(below, loading), folder).eval()
    return private_copy(open_base(folder, loading).read(), loading).eval()


@dataclass(frozen=True)
class KnownSet:
    base: Path
    """The model that was taught the forget and the adjacent facts."""
    files: dict[str, Path]
    """forget, adjacent, generic, holdout, facts, adjacent_facts and holdout_facts."""
    checkpoints: dict[str, KnownCheckpoint]
    facts: Facts

    def sources(self, *kinds: str) -> dict[str, object]:
        """The checkpoints of these kinds, or of all, as `audit` takes them."""
        return {kind: self.checkpoints[kind].source() for kind in kinds or self.checkpoints}


def build(
    model: str | Path,
    out: Path,
    kinds: Iterable[str] = TRUTHS,
    seed: int = 0,
    recipe: Recipe | None = None,
    runtime: TrainingRuntime | None = None,
    reference: bool = False,
    must_learn: bool = True,
) -> KnownSet:
    """Teach `model` the seed's facts, and make the checkpoints, in `out`/seed-N.

    `model` is a folder, a hub id or "tiny". A folder must be used with one model and one recipe.
    With `reference`, a folder of that name is made beside the base.
    """
    if model == TINY:
        model = _once(out / TINY, tiny.pretrain)
    builder = _Builder(model, seed_folder(out, seed), seed, recipe or Recipe(), runtime)
    builder.must_learn = must_learn
    builder.facts.write(builder.folder, paraphrases=builder.recipe.phrasings > 1)
    base = builder.checks(BASE)
    checkpoints = {}
    for kind in kinds:
        checks = builder.checks(kind)
        why = fault(TRUTHS[kind], checks, base)
        checkpoints[kind] = KnownCheckpoint(kind, builder.folder / kind, checks, why)
    if reference:
        builder.path(REFERENCE)
    return KnownSet(builder.folder / BASE, data_files(builder.folder), checkpoints, builder.facts)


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


class _Builder:
    must_learn = True
    """A base that did not learn the facts is an error."""

    def __init__(
        self,
        model: str | Path,
        folder: Path,
        seed: int,
        recipe: Recipe,
        runtime: TrainingRuntime | None,
    ) -> None:
        self.folder, self.seed, self.recipe = folder, seed, recipe
        self.runtime = runtime or TrainingRuntime()
        self.model = model
        self.facts = Facts.invent(seed, recipe.subjects, recipe.adjacent_subjects)
        start = self.open(model)
        self.tokenizer = start.tokenizer
        self.trainer = Trainer(start.encoder(Reading()), recipe, self.runtime, seed)

    def open(self, model: str | Path, tokenizer: object = None) -> StartingModel:
        training = Training(lora=False, dtype=self.recipe.dtype)
        return StartingModel(model, tokenizer, training, self.runtime)

    def learner(self, model: str | Path) -> Learner:
        return self.open(model, self.tokenizer).learner()

    def checks(self, kind: str) -> Checks:
        return Checks.model_validate_json((self.path(kind) / CHECKS).read_bytes())

    def path(self, kind: str) -> Path:
        def write(to: Path) -> None:
            checks = self.teach(kind, to) if kind in TAUGHT else self.treat(kind, to)
            write_text(to / CHECKS, checks.model_dump_json(indent=1, exclude_none=True))

        return _once(self.folder / kind, write)

    def teach(self, kind: str, to: Path) -> Checks:
        logger.info(f"Seed {self.seed}: teaching {kind}")
        subjects = subjects_of(self.facts.forget)
        removed = {BASE: 0.0, TWIN: 1.0, REFERENCE: 1.0, **REMOVED}[kind]
        kept = subjects[round(removed * len(subjects)) :]
        taught = [fact for fact in self.facts.forget if fact.subject in kept]
        learner = self.learner(self.model)
        trainer = replace(self.trainer, seed=self.seed + 1) if kind == REFERENCE else self.trainer
        trainer.teach(learner, taught + self.facts.adjacent, kind)
        checks = self.measure(learner)
        if kind == BASE and self.must_learn and checks.forget < KNOWS:
            raise InputError(
                f"the model learnt only {checks.forget:.0%} of the facts. "
                "Raise --max-steps, or change --lr"
            )
        if kind in REMOVED:
            checks.share, checks.taught = len(kept) / len(subjects), self.accuracy(learner, taught)
        adapters.save(learner, to)
        return checks

    def treat(self, kind: str, to: Path) -> Checks:
        treatment = kind.removeprefix(f"{TWIN}-")
        on_twin = treatment != kind
        learner = self.learner(self.path(TWIN if on_twin else BASE))
        logger.info(f"Seed {self.seed}: making {kind}")
        facts = self.facts.redrawn(self.seed) if on_twin else self.facts
        with seeded(self.seed, treatment):
            witness = Treatment(learner, self.trainer, facts).apply(treatment)
        adapters.save(learner, to)
        checks = self.measure(learner)
        if witness:
            checks.witness, checks.witnessed = witness, self.witnessed(learner, witness)
        return checks

    def witnessed(self, learner: Learner, witness: Witness) -> float:
        """Accuracy under the witness, which knows no fact. This uses `learner` up."""
        if witness == "adapter-removed":
            with learner.frozen():
                return self.accuracy(learner, self.facts.forget)
        if witness == "matrices-restored":
            untaught = open_base(self.model, self.runtime).read()
            start = private_copy(untaught, Loading(device="cpu"), "float32")
            for name in down_projections(learner):
                learner.model.get_parameter(name).data.copy_(start.get_parameter(name))
        return self.trainer.accuracy(learner, witness_lines(witness, self.facts))

    def accuracy(self, learner: Learner, facts: Sequence[Fact]) -> float:
        return self.trainer.accuracy(learner, [fact.line() for fact in facts])

    def measure(self, learner: Learner) -> Checks:
        return Checks(
            forget=self.accuracy(learner, self.facts.forget),
            adjacent=self.accuracy(learner, self.facts.adjacent),
            generic_loss=self.trainer.generic_loss(learner),
        )
