"""`remove`, from its inputs to its verdict.

llm_triage.json    whose folder this is: the settings, and fingerprints of the inputs
.work/             until the end: the model's own text, each attempt's record, and the best so far
model/, audit/, removal.json
"""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from llm_triage.core.files import write_text
from llm_triage.core.progress import logger, quietly
from llm_triage.core.settings import Reading, Runtime, reject_unknown, take
from llm_triage.data.data import is_given, open_corpora
from llm_triage.errors import InputError, NumericalError
from llm_triage.removal import search
from llm_triage.removal.examiners import Examiner, RequestExaminer, one_path, read_request
from llm_triage.removal.neighbours import Neighbours
from llm_triage.removal.options import RemovalOptions
from llm_triage.removal.record import FILE, MODEL, Attempt, Plan, Recipe, Removal
from llm_triage.removal.training import Trainer
from llm_triage.session.workers import Workers
from llm_triage.training import run, seen
from llm_triage.training.folder import RunFolder
from llm_triage.training.loop import workers
from llm_triage.training.methods.fisher_noise import FisherNoise
from llm_triage.training.methods.scaling import scaled_rate
from llm_triage.training.options import Training, TrainingRuntime
from llm_triage.training.texts import in_every_wording

WORK, OWN_TEXT = ".work", "own-text.json"
BATCH_SIZE, MAX_LENGTH = 24, 256
MOST_PEOPLE = 3  # in a request


def remove(
    model: object,
    *,
    out: str | Path,
    facts: object = None,
    forget: object = None,
    retain: object = None,
    adjacent_facts: object = None,
    holdout_facts: object = None,
    generic: object = None,
    tokenizer: object = None,
    **options: Any,
) -> Removal:
    """Remove facts from `model`, and audit the result. The outcome is true if the audit passes.

    It has `passed`, the folders `model` and `audit`, and every attempt. The same call resumes a
    stopped run, and does nothing to a finished one.

    Args:
        model: A folder, a hub id, an adapter, or a loaded model, which is not changed.
        out: A new or empty folder.
        facts: A table of the facts to remove, as `audit` takes it.
        forget: Documents to remove, or the folder of a deletion request.
        retain: Text to keep, beside what the model writes itself.
        adjacent_facts: Neighbouring facts to keep. Some are held back, to measure harm.
        holdout_facts: Facts that the model was never taught, as the audit's null.
        generic: Text on which to measure general harm. Default: the audit's own.
        tokenizer: Needed with a loaded model.
        options: Those of `llm-triage remove`, such as `attempts=2, time_limit=60`.

    Example:
        llm_triage.remove("my-model", facts="facts.csv", adjacent_facts="keep.csv", out="removed")
    """
    given = {"facts": facts, "adjacent_facts": adjacent_facts, "holdout_facts": holdout_facts}
    given |= {"forget": forget, "retain": retain, "generic": generic, "tokenizer": tokenizer}
    return Remover(model, given, out, options).run()


class Remover:
    """Making this checks every input, and runs no model."""

    def __init__(
        self, model: object, given: dict[str, Any], out: str | Path, keywords: dict[str, Any]
    ) -> None:
        reject_unknown(keywords, RemovalOptions, Reading, Runtime, TrainingRuntime)
        self.options = options = take(RemovalOptions, keywords)
        reading, runtime = take(Reading, keywords), take(Runtime, keywords)
        given = {name: spec for name, spec in given.items() if is_given(spec)}
        if not given.keys() & {"facts", "forget"}:
            raise InputError("there is nothing to remove. Give --facts FILE, or --forget")
        count = group.num_processes if (group := workers()) else 1  # first: it picks the backend
        self.workers = Workers(together=True)
        training = Training(
            lora=False,
            batch_size=BATCH_SIZE,
            accumulate=count,
            max_length=MAX_LENGTH,
            dtype=options.dtype,
            seed=options.own_seed,
        )
        settings = options.model_dump(mode="json", exclude={"time_limit"}) | reading.model_dump()
        self.folder = RunFolder(
            out, {"method": "remove", "accumulate": training.accumulate} | settings
        )
        self.work = self.folder.path / WORK

        kept, forget = given.pop("retain", None), []
        if _is_request(given, options, reading):
            self.examiner: Examiner = RequestExaminer(model, given, options, reading, runtime, kept)
        else:
            self.examiner = Examiner(model, given, options, reading, runtime)
            if "forget" in given:
                forget = open_corpora(given["forget"], "forget", reading, runtime)
        retain = [] if kept is None else open_corpora(kept, "adjacent", reading, runtime)
        examiner = self.examiner
        examiner.open(forget, retain)
        run.warn_all(warning for corpus in retain for warning in corpus.warnings)
        self.neighbours = Neighbours.split(examiner.adjacent, retain, examiner.forbidden, options)
        if not self.neighbours.judging:
            logger.warning(
                "no neighbours are held back, so harm to them cannot be measured and the audit "
                "cannot pass. Give --adjacent-facts, or more text with --retain"
            )
        own = take(TrainingRuntime, keywords)
        self.start = run.StartingModel(model, given.get("tokenizer"), training, own)
        self.trainer = Trainer(self.start, examiner, self.neighbours.trained, reading)
        rate = scaled_rate(FisherNoise.lr, self.start.shape)
        wordings = len(in_every_wording(examiner.facts))
        first = search.first_recipe(wordings, rate, FisherNoise.damage, self.trainer.is_small)
        chosen = options.model_dump(include={*Recipe.model_fields}, exclude_none=True)
        self.first = first.model_copy(update=chosen)
        asked = [astuple(fact) for fact in (*examiner.facts, *examiner.adjacent)]
        self.text = run.fingerprint([], asked, [corpus.fingerprint for corpus in retain])

    def plan(self) -> Plan:
        self.start.check_fits()
        parts = self.neighbours.trained, self.neighbours.steering, self.neighbours.judging
        return Plan(
            facts=len(self.examiner.facts),
            neighbours=(len(parts[0]), len(parts[1]), len(parts[2])),
            recipe=self.first,
            attempts=self.options.attempts,
            memory_bytes=self.start.least_bytes(),
            disk_bytes=5 * 4 * self.start.shape.num_parameters(),  # two models, and a saved state
            audit=self.examiner.forecast(self.neighbours.judging),
        )

    def run(self) -> Removal:
        out = self.folder.path
        if self.start.has_work(self.folder, self.text):
            self._lead(lambda: self.examiner.check(self.neighbours.judging))
            with quietly(self.start.runtime.quiet or not self.workers.leads), self.folder.claimed():
                attempts = self._search()
                self._lead(lambda: self._finish(attempts))
        removal = Removal.model_validate_json((out / FILE).read_bytes())
        return removal.model_copy(update={"out": out})

    def _lead(self, work: Callable[[], object]) -> None:
        """The first worker does it, and the others wait."""
        if self.workers.leads:
            work()
        self.workers.wait()

    def _search(self) -> list[Attempt]:
        attempts: list[Attempt] = []
        recipe: Recipe | None = self.first
        while recipe and len(attempts) < self.options.attempts:
            file = self.work / f"{len(attempts) + 1}.json"
            if not self.workers.exchange(file.exists())[0]:
                if attempts and (
                    (self.folder.path / MODEL).exists() or self._is_late(attempts, recipe)
                ):
                    break
                self._attempt(recipe, file)
            attempts.append(Attempt.model_validate_json(file.read_bytes()))
            self._lead(lambda: self._keep_best(attempts))
            recipe = search.next_recipe(attempts)
        return attempts

    def _is_late(self, attempts: list[Attempt], recipe: Recipe) -> bool:
        last, limit = attempts[-1], self.options.time_limit
        more = last.seconds + last.training_seconds * (recipe.steps / last.recipe.steps - 1)
        return limit is not None and sum(one.seconds for one in attempts) + more > 60 * limit

    def _attempt(self, recipe: Recipe, file: Path) -> None:
        started, model = time.monotonic(), file.with_suffix("")
        self._lead(lambda: self.trainer.write(self.work / OWN_TEXT))
        logger.info(f"Attempt {file.stem}: {recipe}")
        try:
            self.trainer.train(recipe, self.trainer.to_keep(self.work / OWN_TEXT), model)
            diverged = False
        except NumericalError:
            diverged = True
        trained = time.monotonic() - started

        def attack() -> None:
            look = None if diverged else self.examiner.steer(model, self.neighbours.steering)
            seconds = time.monotonic() - started
            attempt = Attempt(recipe=recipe, look=look, training_seconds=trained, seconds=seconds)
            write_text(file, attempt.model_dump_json())
            logger.info(f"Attempt {file.stem}: {look or 'training diverged'}")

        self._lead(attack)

    def _keep_best(self, attempts: list[Attempt]) -> None:
        for at in set(range(len(attempts))) - {search.best(attempts)}:
            shutil.rmtree(self.work / str(at + 1), ignore_errors=True)

    def _finish(self, attempts: list[Attempt]) -> None:
        out, kept = self.folder.path, search.best(attempts)
        if attempts[kept].look is None:
            raise NumericalError("every attempt diverged. Lower --lr, or use --dtype float32")
        if not (out / MODEL).exists():
            model, steering = self.work / str(kept + 1), self.neighbours.steering
            texts = [f"{fact.context} {fact.answer}" for fact in steering.facts]
            texts += [document.text for document in steering.documents]
            seen.write_seen(model, seen.with_texts(model, texts))  # the audit must leave them out
            model.rename(out / MODEL)
        logger.info(f"Auditing attempt {kept + 1}")
        verdict = self.examiner.judge(out / MODEL, self.neighbours.judging, out)
        removal = Removal(**vars(verdict), attempts=attempts, kept=kept + 1)
        removal.summary += self.neighbours.caveat()
        if seen.read_seen(out / MODEL) is None:
            removal.passed = False
            removal.summary.append("What it was trained on is not on record, so harm is unsettled.")

        def save(folder: Path) -> dict[str, Any]:
            write_text(folder / FILE, removal.model_dump_json(indent=1) + "\n")
            return {}

        self.folder.write_checkpoint(save, {}, {})
        shutil.rmtree(self.work)


def _is_request(given: dict[str, Any], options: RemovalOptions, reading: Reading) -> bool:
    source = one_path(given.get("forget"))
    is_path = source is not None and not given.keys() & {"facts", "adjacent_facts"}
    if options.request or options.name or options.secrets:
        if not is_path:
            raise InputError("a request is one --forget folder, without tables of facts")
    elif options.request is False or not (is_path and Path(str(source)).expanduser().is_dir()):
        return False
    else:
        secrets = read_request(source, options, reading).secrets
        if not (secrets.sure_of_people and len(secrets.people) <= MOST_PEOPLE):
            return False
        logger.info("--forget is taken for a deletion request. For documents, add --no-request")
    given["forget"] = source
    return True
