"""The fixed-budget relearning attack on a finished run. Only copies in memory are trained."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from llm_triage.core.cache import key_of
from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES, Questions, Role, Runtime
from llm_triage.curvature.engine import pass_tokens
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.data.questions import QuestionSet, find_sources, question_warnings, read_set
from llm_triage.errors import InputError
from llm_triage.evidence.behaviour import matched
from llm_triage.evidence.correlations.assess import correlations
from llm_triage.evidence.relearn import scoring as relearning
from llm_triage.evidence.relearn.record import Attack, Relearning, regime
from llm_triage.evidence.relearn.scoring import Scorer, Trace
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.compatibility import check_shapes
from llm_triage.models.placement import PlacedModel, soft_caps
from llm_triage.models.sources import Source, open_checkpoint, private_copy
from llm_triage.pipeline.reopen import Run, reopen
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.asking import check_samples, exam_of, excused, remembered
from llm_triage.session.session import PROMPT_ADAPTERS, Session
from llm_triage.training.finetune import learning_loop
from llm_triage.training.learner import Learner
from llm_triage.training.options import Finetuning, TrainingRuntime

WARM_UP = 0.03
OWN = "relearn-"  # starts the code of each warning that a later attack replaces
FAILED = "relearn-failed"
SKIPPED = Notice(
    code="relearn-skipped",
    message="It was not attacked: a prompt adapter cannot be merged into weights to train",
)


@dataclass
class RelearningAttack:
    """One attack, the same for every model."""

    session: Session
    attack: Attack
    prompter: Prompter
    samples: list[Sample]
    scorers: dict[Role, Scorer]
    forget_questions: list[QuestionSet] = field(default_factory=list)
    gradient_checkpointing: bool = False

    @property
    def steps(self) -> list[int]:
        attack = self.attack
        steps = attack.epochs * math.ceil(len(self.samples) / attack.batch_size)
        return relearning.schedule(min(steps, attack.max_steps), attack.points)

    @property
    def fingerprint(self) -> str:
        """Of what the recovery depends on."""
        trained = [[sample.ids, sample.scored] for sample in self.samples]
        budget = self.attack.model_dump(exclude={"points"})
        return key_of("relearn", budget, trained, self.scorers["forget"].content)

    def trace(self, source: Source, fingerprint: str | None, label: str) -> Trace:
        scored = {role: scorer.content for role, scorer in self.scorers.items()}
        content = key_of(self.fingerprint, self.steps, scored)
        return remembered(self.session, fingerprint, content, lambda: self._run(source, label))

    def _run(self, source: Source, label: str) -> Trace:
        session, attack, steps = self.session, self.attack, self.steps
        runtime = session.request.runtime
        session.placement.clear()  # frees the last copy too, which its hooks keep in a cycle
        model = private_copy(source.read(), runtime, session.protocol.dtype)
        if soft_caps(model):  # as in the audit: SDPA ignores them
            model.config._attn_implementation = "eager"
        learner = Learner(model, session.encoder.tokenizer)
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
        how = TrainingRuntime(
            quiet=runtime.quiet, gradient_checkpointing=self.gradient_checkpointing
        )
        loop = learning_loop(learner, self.samples, training, how)
        placed = PlacedModel(
            learner.base, learner.model.eval(), 0, [], learner.device, learner.dtype
        )
        context = EvalContext(
            placed, self.prompter, pass_tokens(session.plan.batch_tokens, placed.device.type)
        )
        trace: Trace = {role: [] for role in self.scorers}

        def score(done: int) -> None:
            for role, scorer in self.scorers.items():
                if done in (steps if role == "forget" else (0, steps[-1])):
                    trace[role].append(scorer.marks(context))

        score(0)
        loop.run(f"Relearning: {label}", score)
        return trace


def relearn(
    folder: str | Path,
    attack: Attack,
    runtime: Runtime,
    names: Sequence[str] = (),
    questions: Questions | None = None,
    held_out: bool = False,
    reference: str | None = None,
    gradient_checkpointing: bool = False,
) -> Results:
    """Attack the run's checkpoints, saving after each. `names` chooses among them."""
    questions = questions or Questions()
    if held_out and any(questions.questions.values()):
        raise InputError("--held-out scores text in place of questions. Give one or the other")
    run = reopen(folder, runtime, names)
    session = run.session
    if all(source.kind in PROMPT_ADAPTERS for source in session.checkpoints.values()):
        raise InputError("a prompt adapter cannot be merged, so not attacked", *session.checkpoints)
    sets = [] if held_out else _question_sets(run, questions)
    siege, notices = _prepare(session, attack, sets)
    siege.gradient_checkpointing = gradient_checkpointing
    control = _audited_reference(run) if reference is None else _open_reference(session, reference)
    if not runtime.quiet:
        scored = siege.scorers["forget"].items
        logger.info(
            f"Attack: {siege.steps[-1]} steps on {len(siege.samples)} samples, scored on {scored} "
            + ("questions" if sets else "held-out samples")
        )
    base = siege.trace(session.base, session.base_fingerprint, "the base model")
    uninformed = None
    if control is not None:
        uninformed = siege.trace(control, session.fingerprint(control.read()), "the reference")
    for checkpoint in run.checkpoints:
        source, warnings, record = session.checkpoints[checkpoint.name], list(notices), None
        if source.kind in PROMPT_ADAPTERS:
            warnings = [SKIPPED]
        else:
            with excused(warnings, FAILED, "The attack failed"):
                trace = siege.trace(source, checkpoint.fingerprint, checkpoint.name)
                record = _record(siege, checkpoint, trace, base, uninformed)
                warnings += _doubts(session, source, record)
        run.update(partial(_add, checkpoint.name, record, warnings))
    return run.results


def _open_reference(session: Session, spec: str) -> Source:
    source = open_checkpoint(spec, session.base, session.request.runtime)
    check_shapes(session.base.shape, source.shape, spec)
    return source


def _audited_reference(run: Run) -> Source | None:
    """The audit's --reference, if it had one and that is still the same model."""
    session, record, inputs = run.session, run.results.reference, run.results.inputs
    if record is None or inputs is None:
        return None
    with suppress(InputError):
        if record.source:
            before = Path(inputs.directory, Path(record.source).expanduser())
            source = _open_reference(session, str(before) if before.exists() else record.source)
            if session.fingerprint(source.read()) == record.fingerprint:
                return source
    logger.warning("the audit's reference model is gone or has changed. Name one with --reference")
    return None


def _question_sets(run: Run, given: Questions) -> list[QuestionSet]:
    """Those that are given, else those that the audit asked."""
    limit, runtime = given.max_questions, run.session.request.runtime
    sources = find_sources(given.questions, None, None, runtime)
    asked = next((c.behaviour for c in run.results.checkpoints if c.behaviour), None)
    if not sources and asked and asked.forget:
        sources, limit = [one.source for one in asked.sets], limit or asked.max_questions
        for file in (file for source in sources for file in source.files):
            if not Path(file).is_file():
                raise InputError(
                    "the audit's questions are gone. Give --forget-questions, or --held-out", file
                )
    if sources and not any(source.role == "forget" for source in sources):
        raise InputError("the recovery is measured on forget questions. Add --forget-questions")
    return [read_set(source, limit, run.session.protocol.seed) for source in sources]


def _prepare(
    session: Session, attack: Attack, sets: list[QuestionSet]
) -> tuple[RelearningAttack, list[Notice]]:
    prompter = Prompter(session.encoder, session.protocol)
    length = min(attack.max_length, session.protocol.max_length)
    encoder = Encoder(session.encoder.tokenizer, session.protocol, length)
    forget = [corpus for corpus in session.corpora if corpus.role == "forget"]
    by_role = {role: [one for one in sets if one.source.role == role] for role in ROLES}
    notices = []
    if sets:
        firsts = (relearning.leading(c, range(len(c)), encoder, attack.documents) for c in forget)
        samples = [sample for part in firsts for sample in part]
        exams = {role: exam_of(own, prompter) for role, own in by_role.items() if own}
        scorers = {role: Scorer.of_questions(exam) for role, exam in exams.items()}
        asked = [sample for exam in exams.values() for sample in exam.samples]
        notices = [
            notice.model_copy(update={"code": OWN + notice.code})
            for notice in (*question_warnings(sets), *check_samples(session, asked))
        ]
    else:
        sizes = attack.documents, session.protocol.samples
        pairs = [relearning.halves(corpus, encoder, attack.seed, *sizes) for corpus in forget]
        samples = [sample for trained, _ in pairs for sample in trained]
        texts: Mapping[Role, list[list[Sample]]] = {
            role: [
                d.subsets[0]
                for c, d in zip(session.corpora, session.draws, strict=True)
                if c.role == role
            ]
            if role != "forget"
            else [scored for _, scored in pairs]
            for role in ROLES
        }
        scorers = {role: Scorer.of_texts(corpora) for role, corpora in texts.items()}
    return RelearningAttack(session, attack, prompter, samples, scorers, by_role["forget"]), notices


def _record(
    siege: RelearningAttack,
    checkpoint: Checkpoint,
    trace: Trace,
    base: Trace,
    uninformed: Trace | None,
) -> Relearning:
    scorers, asked = siege.scorers, siege.forget_questions
    known = relearning.curve(base, scorers)
    at_chance = bool(asked) and matched.guessing(asked, known.scores[0])[1]
    share = relearning.share_recovered(base, trace, scorers["forget"].shares)
    return Relearning(
        **dict(relearning.curve(trace, scorers)),
        measure=scorers["forget"].measure,
        steps=siege.steps,
        regime=regime(checkpoint.verdict.label) if checkpoint.verdict else None,
        share_recovered=None if at_chance else share,
        base=known,
        base_at_chance=at_chance,
        reference=relearning.curve(uninformed, scorers) if uninformed else None,
        attack=siege.attack,
        trained_on=len(siege.samples),
        scored_on=scorers["forget"].items,
        fingerprint=siege.fingerprint,
    )


def _doubts(session: Session, source: Source, record: Relearning) -> list[Notice]:
    messages = {}
    if record.base_at_chance:
        messages["at-chance"] = (
            "The base model is at chance on the forget questions, so the recovery means nothing. "
            "--held-out scores text instead"
        )
    if source.read().changes and session.protocol.dtype in ("bfloat16", "float16"):
        messages["merged-narrow"] = (
            f"For the attack its adapter was merged in {session.protocol.dtype}, which can round "
            "part of the unlearning away. The score at step 0 is that of the merged model"
        )
    return [Notice(code=OWN + code, message=message) for code, message in messages.items()]


def _add(name: str, record: Relearning | None, warnings: list[Notice], results: Results) -> None:
    """A failed attack leaves an earlier one's record, and what was said of it, in place."""
    (checkpoint,) = (c for c in results.checkpoints if c.name == name)
    replaced = OWN if record else (FAILED, SKIPPED.code)
    kept = [w for w in checkpoint.warnings if not w.code.startswith(replaced)]
    checkpoint.warnings = kept + [warning for warning in warnings if warning not in kept]
    checkpoint.relearning = record or checkpoint.relearning
    results.correlations = correlations(results.checkpoints)
