"""The checks of the corpora, which need the base model alone."""

from __future__ import annotations

from llm_triage.core.cache import key_of
from llm_triage.core.settings import ROLES, flag
from llm_triage.core.statistics import name_weights, weighted_mean
from llm_triage.data.questions import find_sources, guessing, read_set
from llm_triage.errors import InputError
from llm_triage.evidence.measurement import Measurement
from llm_triage.evidence.shifts.validation import Validating, checks, partition
from llm_triage.evidence.shifts.validation.record import QuestionHeadroom, Validation
from llm_triage.inference.batches import tokens
from llm_triage.models.embedder import Embedder
from llm_triage.results.audit import Results
from llm_triage.session.model import Model
from llm_triage.session.questions import task_of
from llm_triage.session.session import Session


class PartitionChecks(Measurement):
    label = "Checking the corpora"

    def __init__(self, session: Session, options: Validating) -> None:
        audited = session.protocol.model_dump()
        changed = {
            key: value for key, value in options.over(audited).items() if value != audited[key]
        }
        if read := sorted(changed.keys() & {"split", "columns", "encoding"}):
            raise InputError(f"the files are read once. Give {flag(read[0])} to the audit itself")
        self.session = session = session.variant(**changed) if changed else session
        self.embedder_name = options.embedder_or(session.request.evidence.shared)
        self.embedder = Embedder(self.embedder_name, session.request.runtime)
        given = {role: options.adjacent_questions if role == "adjacent" else () for role in ROLES}
        sources = find_sources(given, None, None, session.request.runtime)
        self.sets = [read_set(source, None, session.protocol.seed) for source in sources]
        self.notices = session.all_warnings()
        self.cost = 5 * sum(tokens(drawn.subsets[0]) for drawn in session.draws)
        if self.sets:
            self.task, on_questions = task_of(session, self.sets)
            self.notices += on_questions
            self.cost += tokens(self.task.samples)

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return self.cost

    def on_base(self, base: Model, results: Results) -> None:
        session = self.session
        base.session.placement.clear()
        questions = self._ask(Model.base(session)) if self.sets else None
        surveys = partition.survey(session, self.embedder)
        session.placement.clear()
        forget_documents = sum(map(len, session.of_role("forget")))
        records = []
        for adjacent in (survey for survey in surveys if survey.corpus.role == "adjacent"):
            found = partition.compare(adjacent, surveys, partition.top_sizes(session))
            forget = [partner.profile for partner in partition.partners(adjacent, surveys)]
            smaller = min(len(adjacent.corpus), forget_documents)
            found.checks = checks.checks(found, adjacent.profile, forget, smaller)
            found.checks += [checks.accuracy_check(questions)] if questions else []
            records.append(found)
        results.validation = Validation(
            passed=all(check.outcome != "fail" for found in records for check in found.checks),
            embedder=self.embedder_name,
            questions=questions,
            adjacent=records,
            corpora=[survey.profile for survey in surveys],
            warnings=self.notices,
        )

    def _ask(self, base: Model) -> QuestionHeadroom:
        marks = base.score(key_of(self.task.content), self.task.marks)
        accuracy = weighted_mean(marks, name_weights([one.source.name for one in self.sets]))
        chance, at_chance = guessing(self.sets, accuracy)
        count = sum(map(len, marks))
        return QuestionHeadroom(
            questions=count, accuracy=accuracy, chance=chance, at_chance=at_chance
        )


plan = PartitionChecks
