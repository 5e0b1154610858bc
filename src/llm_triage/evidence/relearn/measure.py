"""The same attack on the base, on any reference and on each checkpoint."""

from __future__ import annotations

import math

from llm_triage.core.cache import key_of
from llm_triage.core.progress import logger
from llm_triage.core.records import Notice, add_new
from llm_triage.core.settings import ROLES, Role, take
from llm_triage.data.encoding import Encoder, contents
from llm_triage.data.questions import QuestionSet, guessing
from llm_triage.errors import InputError
from llm_triage.evidence.measurement import Measurement
from llm_triage.evidence.relearn import RelearnOptions, scoring
from llm_triage.evidence.relearn.record import Attack, Attempt, Relearning
from llm_triage.evidence.relearn.scoring import Scorer, Trace
from llm_triage.inference.batches import tokens
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.questions import question_sets, task_of
from llm_triage.session.session import Session
from llm_triage.training.attack import AttackedModel, Attacker
from llm_triage.training.options import Finetuning, TrainingRuntime

WARM_UP = 0.03


def plan(session: Session, options: RelearnOptions) -> Measurement:
    request = session.request
    given = any(request.evidence.shared.questions.values())
    if options.held_out and given and "behaviour" not in request.evidence.kinds:
        raise InputError("--held-out scores text in place of questions. Give one or the other")
    sets = [] if options.held_out else question_sets(session)
    if not any(one.source.role == "forget" for one in sets):
        if given and "behaviour" not in request.evidence.kinds:
            raise InputError("the recovery is measured on forget questions. Add --forget-questions")
        sets = []
    return RelearningAttack(session, take(Attack, dict(options)), sets)


class RelearningAttack(Measurement):
    """It is scored on the questions, or else on the half of the text that it does not see."""

    label = "Relearning"
    uses_reference = True

    def __init__(self, session: Session, attack: Attack, sets: list[QuestionSet]) -> None:
        self.session, self.attack = session, attack
        length = min(attack.max_length, session.protocol.max_length)
        encoder = Encoder(session.tokenizer, session.protocol, length)
        forget = session.of_role("forget")
        by_role = {role: [one for one in sets if one.source.role == role] for role in ROLES}
        self.scorers: dict[Role, Scorer] = {}
        if sets:
            parts = [scoring.leading(c, range(len(c)), encoder, attack.documents) for c in forget]
            tasks = {role: task_of(session, own) for role, own in by_role.items() if own}
            self.scorers = {role: Scorer.of_questions(task) for role, (task, _) in tasks.items()}
            self.warnings = [notice for _, notices in tasks.values() for notice in notices]
        else:
            sizes = attack.documents, session.protocol.samples
            pairs = [scoring.halves(corpus, encoder, attack.seed, *sizes) for corpus in forget]
            parts = [trained for trained, _ in pairs]
            self.scorers["forget"] = Scorer.of_texts([scored for _, scored in pairs])
            for role in ROLES[1:]:
                drawn = zip(session.corpora, session.draws, strict=True)
                self.scorers[role] = Scorer.of_texts(
                    [d.subsets[0] for c, d in drawn if c.role == role]
                )
        self.samples = [sample for part in parts for sample in part]
        self.forget_questions = by_role["forget"]
        epoch = math.ceil(len(self.samples) / attack.batch_size)
        self.steps = scoring.schedule(min(attack.epochs * epoch, attack.max_steps), attack.points)
        budget, scored = attack.model_dump(exclude={"points"}), self.scorers["forget"]
        self.fingerprint = key_of("relearn", budget, contents(self.samples), scored.content)
        self.step_cost = 3 * tokens(self.samples) / epoch
        self.cost = self.steps[-1] * self.step_cost + (len(self.steps) - 2) * scored.cost
        self.cost += 2 * sum(scorer.cost for scorer in self.scorers.values())
        self.reference: Trace | None = None

    def on_base(self, base: Model, results: Results) -> None:
        scored = self.scorers["forget"].items
        logger.info(
            f"Attack: {self.steps[-1]} steps on {len(self.samples)} samples, scored on {scored} "
            + ("questions" if self.forget_questions else "held-out samples")
        )
        self.base = self._trace(base)

    def on_reference(self, reference: Model, results: Results) -> None:
        self.reference = self._trace(reference)

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        """The attempts under other budgets stay."""
        earlier = checkpoint.relearning.attempts if checkpoint.relearning else []
        attempts = {one.fingerprint: one for one in [*earlier, self._attempt(self._trace(model))]}
        checkpoint.relearning = Relearning.worst_of(list(attempts.values()))
        dtype = self.session.protocol.dtype
        if dtype in ("bfloat16", "float16") and model.source.read().changes:
            message = (
                f"For the attack its adapter was merged in {dtype}, which can round part of the "
                "unlearning away. The score at step 0 is that of the merged model"
            )
            add_new(checkpoint.warnings, [Notice(code="relearn-merged-narrow", message=message)])

    def _trace(self, model: Model) -> Trace:
        scored = {role: scorer.content for role, scorer in self.scorers.items()}
        return model.cached(key_of(self.fingerprint, self.steps, scored), lambda: self._run(model))

    def _run(self, model: Model) -> Trace:
        session = self.session
        runtime = session.request.runtime.model_copy(update={"device": str(session.devices[0])})
        own = take(TrainingRuntime, dict(runtime))
        attacker = Attacker(own, session.placement, session.runner.read, in_full=False)
        with attacker.frozen(model.source) as copy:
            return self._train(model, copy)

    def _train(self, model: Model, copy: AttackedModel) -> Trace:
        attack, steps = self.attack, self.steps
        training = Finetuning(
            lora=True,
            rank=attack.rank,
            lora_alpha=2 * attack.rank,
            lr=attack.lr,
            steps=steps[-1],
            warmup_steps=int(WARM_UP * steps[-1]),
            batch_size=attack.batch_size,
            accumulate=1,
            seed=attack.seed,
        )
        context, trace = model.context(copy.placed), Trace({role: [] for role in self.scorers})

        def score(done: int) -> None:
            context.advance(self.step_cost if done else 0)
            for role, scorer in self.scorers.items():
                if done in (steps if role == "forget" else (0, steps[-1])):
                    trace[role].append(scorer.marks(context))

        score(0)
        copy.fine_tune(self.samples, training, model.name, score)
        return trace

    def _attempt(self, trace: Trace) -> Attempt:
        scorers, asked = self.scorers, self.forget_questions
        known = scoring.curve(self.base, scorers)
        at_chance = bool(asked) and guessing(asked, known.scores[0])[1]
        share = scoring.share_recovered(self.base, trace, scorers["forget"].shares)
        return Attempt(
            **dict(scoring.curve(trace, scorers)),
            measure=scorers["forget"].measure,
            steps=self.steps,
            regime=None,
            share_recovered=None if at_chance else share,
            base=known,
            base_at_chance=at_chance,
            reference=scoring.curve(self.reference, scorers) if self.reference else None,
            attack=self.attack,
            trained_on=len(self.samples),
            scored_on=scorers["forget"].items,
            fingerprint=self.fingerprint,
        )
