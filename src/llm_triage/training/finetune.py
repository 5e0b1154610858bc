"""Fine-tuning: the model that has learned a corpus, or the retain-only one that never saw it."""

from __future__ import annotations

import functools
import math
import random
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from llm_triage.core.progress import quietly
from llm_triage.core.records import Tags
from llm_triage.core.settings import Loading, Reading, reject_unknown, take
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import open_corpora
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch
from llm_triage.models.adapters import from_peft
from llm_triage.models.sources import private_copy
from llm_triage.models.weights import twin
from llm_triage.training import adapters, run
from llm_triage.training.batches import samples_of
from llm_triage.training.folder import RunFolder
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Loop, Objective, Schedule, Terms, seeded
from llm_triage.training.options import RECIPES, Finetuning, TrainingRuntime


def finetune(
    model: object, *, data: object, out: str | Path, tokenizer: object = None, **options: Any
) -> Path:
    """Teach `model` the text in `data`, and return the folder of the whole model.

    The same call resumes a stopped run, and does nothing to a finished one.

    Args:
        model: A folder, a hub id, or a loaded model, which is not changed.
        data: Corpora, in any form that `audit` takes. They are pooled.
        out: A new or empty folder.
        tokenizer: Needed with a loaded model.
        options: Those of `llm-triage finetune`, such as `recipe="muse", epochs=2`.

    Example:
        llm_triage.finetune("my-model", data=["forget10.json", "retain90.json"], out="taught")
    """
    reject_unknown(options, Finetuning, Reading, TrainingRuntime)
    options = RECIPES[take(Finetuning, options).recipe] | options
    training, runtime = take(Finetuning, options), take(TrainingRuntime, options)
    reading = take(Reading, options)
    if training.recipe == "muse" and (reading.chat_template or reading.score != "all"):
        raise InputError("the muse recipe packs plain text. Drop --chat-template and --score")
    settings = {"method": "finetune", **training.model_dump(), **reading.model_dump()}
    folder = RunFolder(out, settings)
    corpora = open_corpora(data, "forget", reading, runtime)
    run.warn_all(warning for corpus in corpora for warning in corpus.warnings)
    start = run.StartingModel(model, tokenizer, training, runtime)
    read = _packed if training.recipe == "muse" else samples_of
    samples = list(read(corpora, start.encoder(reading)))
    if not start.has_work(folder, run.fingerprint(samples)):
        return folder.path

    with quietly(runtime.quiet), folder.claimed():
        started, learner = time.monotonic(), start.learner()
        loop = learning_loop(learner, samples, training, runtime)
        if saved := folder.read_state():
            loop.restore(*saved)

        def save_merged(to: Path) -> dict[str, Any]:
            """In float32, because a narrower type would round part of the update away."""
            merged = private_copy(from_peft(twin(learner.model)), Loading(device="cpu"), "float32")
            return adapters.save(Learner(merged, learner.tokenizer), to)

        save = functools.partial(adapters.save, learner)
        tags: Tags = {"method": "finetune", "recipe": training.recipe, "lr": training.lr}
        tags["seed"] = training.seed
        trainer = run.ResumableLoop(folder, loop, tags, save, start.seen(samples))
        trainer.train(started)
        trainer.finish(save_merged if training.lora else save)
    return folder.path


def learning_loop(
    learner: Learner,
    samples: Sequence[Sample],
    training: Finetuning,
    runtime: TrainingRuntime,
    alone: bool = False,
) -> Loop:
    """Make `learner`'s weights or a new LoRA trainable, and return the loop that teaches them."""
    if not learner.trainable():  # an attack may bring parameters of its own
        with seeded(training.seed, "attach"):
            adapters.attach(learner, training)
    epoch = math.ceil(len(samples) / (training.batch_size * training.accumulate))
    steps = training.epochs * epoch if training.steps is None else training.steps
    warmup = min(epoch, steps // 5) if training.warmup_steps is None else training.warmup_steps
    schedule = Schedule(steps, training.lr, warmup, decay=training.schedule == "linear")
    return Loop(learner, _objective(samples, training, epoch), schedule, training, runtime, alone)


def _objective(samples: Sequence[Sample], training: Finetuning, epoch: int) -> Objective:
    """A step's loss is one mean over its tokens, however it is cut into batches."""
    count = training.accumulate
    size = training.batch_size * count

    @functools.lru_cache(maxsize=1)
    def shuffled(number: int) -> list[Sample]:
        return random.Random(f"{training.seed} {number}").sample(samples, len(samples))

    def terms(learner: Learner, turn: int) -> Terms:
        step, part = divmod(turn, count)
        number, place = divmod(step, epoch)
        chosen = shuffled(number)[place * size : (place + 1) * size]
        # Sorted by length, a batch holds less padding. An epoch's last step may leave one empty.
        chosen.sort(key=lambda sample: len(sample.ids))
        if mine := chosen[part * training.batch_size : (part + 1) * training.batch_size]:
            batch, tokens = Batch.of(mine), sum(sum(sample.scored) for sample in chosen)
            yield "nll", learner.cross_entropy(batch) * (count * batch.tokens / tokens)
        elif learner.sharded:  # the other workers wait for this one's shards
            yield "nll", 0 * learner.cross_entropy(Batch.of(chosen[:1]))

    return terms


def _packed(corpora: Sequence[Corpus], encoder: Encoder) -> Iterable[Sample]:
    tokenizer, length = encoder.tokenizer, encoder.max_length
    if tokenizer.eos_token_id is None:
        raise InputError("muse joins documents with EOS, and this tokenizer has none. Use tofu")
    ids: list[int] = []
    for document in (document for corpus in corpora for document in corpus):
        ids += tokenizer(document.text, add_special_tokens=False, verbose=False)["input_ids"]
        ids.append(tokenizer.eos_token_id)
    if len(ids) < length:
        raise InputError(
            f"the text does not fill one block of {length} tokens. Give --max-length {len(ids)} "
            "or less, or use --recipe tofu"
        )
    scored, starts = (False, *[True] * (length - 1)), range(0, len(ids) - length + 1, length)
    blocks = (tuple(ids[at : at + length]) for at in starts)
    return (Sample(b, scored, str(at), str(tokenizer.decode([*b]))) for at, b in enumerate(blocks))
