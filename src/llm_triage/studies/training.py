"""A study's training runs. Each has a folder named by a hash of all that it depends on.

So a changed line gives new folders to the runs that it affects and to no others, nothing is ever
overwritten, and changing the line back finds the earlier work again.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llm_triage.core.cache import key_of
from llm_triage.core.settings import Loading, Options, Reading, take
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.models.sources import RECORD, load_tokenizer, open_base
from llm_triage.models.weights import Fingerprinter
from llm_triage.studies.grid import Variant
from llm_triage.studies.reader import FILE_OPTIONS, Model
from llm_triage.studies.texts import Texts
from llm_triage.studies.values import keywords
from llm_triage.training.finetune import finetune
from llm_triage.training.methods.choice import describe
from llm_triage.training.options import RECIPES, Finetuning, Training, TrainingRuntime
from llm_triage.training.texts import forget_length, reading_for
from llm_triage.training.unlearn import unlearn

TRAINED = "trained"
HASH_LENGTH = 12


@dataclass(frozen=True)
class Start:
    """A model that runs start from."""

    source: str
    tokenizer: str | None
    key: str

    @classmethod
    def of(cls, source: str, tokenizer: str | None, loading: Loading) -> Start:
        opened = open_base(source, loading)
        weights, words = opened.read(), load_tokenizer(opened, tokenizer, loading)
        spelling = sorted(words.get_vocab().items()), words.chat_template, words("a")["input_ids"]
        return cls(source, tokenizer, key_of(Fingerprinter(weights)(weights), spelling))


@dataclass(frozen=True)
class Run:
    folder: Path
    train: Callable[[], object]
    """Starts it, or resumes it."""


def finished(folder: Path) -> dict[str, Any]:
    """A run's record. Empty unless the run is finished, and its files are all there."""
    try:
        record = dict(json.loads((folder / RECORD).read_bytes()))
        whole = record["finished"] and all((folder / name).exists() for name in record["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    return record if whole else {}


def finetuning_options(model: Model, benchmark: str | None) -> dict[str, Any]:
    """With what the benchmark and the recipe imply. The file's own options win."""
    own = keywords(model.finetune or {}, Finetuning, Reading)
    recipe = own.get("recipe", find_benchmark(benchmark).suite or "tofu")
    implied = reading_for(benchmark, {}).model_dump(exclude_unset=True)
    return {"recipe": recipe} | RECIPES[recipe] | implied | _on_tokens(own)


def finetuning(model: Model, start: Start, texts: Texts) -> Run:
    options, lessons = finetuning_options(model, texts.study.benchmark), texts.lessons(model)
    settings = _chosen(take(Finetuning, options), take(Reading, options))
    key = key_of(start.key, settings, [corpus.fingerprint for corpus in lessons])
    folder = _folder(texts.study.out, f"{model.name}-finetuned", key)
    options |= keywords(model.runtime, TrainingRuntime)
    return Run(
        folder,
        lambda: finetune(
            start.source, data=lessons, out=folder, tokenizer=start.tokenizer, **options
        ),
    )


def unlearning(model: Model, variant: Variant, start: Start, texts: Texts) -> Run:
    benchmark, options = texts.study.benchmark, _on_tokens(variant.options)
    forget = texts.roles["forget"]
    retain = texts.retain if variant.method.needs_retain else []
    key = key_of(
        start.key,
        describe(variant.method),
        _chosen(take(Training, options), reading_for(benchmark, options)),
        [_topic(corpus, retain, benchmark) for corpus in forget],
    )
    folder = _folder(texts.study.out, f"{model.name}-{variant.line.method}", key)
    options |= keywords(model.runtime, TrainingRuntime)
    return Run(
        folder,
        lambda: unlearn(
            variant.line.method,
            start.source,
            forget=forget,
            retain=retain or None,
            out=folder,
            tokenizer=start.tokenizer,
            benchmark=benchmark,
            **options,
        ),
    )


def _topic(forget: Corpus, retain: Sequence[Corpus], benchmark: str | None) -> list[object]:
    """Names count only through what they decide: the pairing, and WMDP-Cyber's length."""
    kept = [(corpus.fingerprint, corpus.name == forget.name) for corpus in retain]
    return [forget.fingerprint, forget_length(benchmark, forget), kept]


def _on_tokens(options: dict[str, Any]) -> dict[str, Any]:
    """The corpora are read already, and their fingerprints say how."""
    return {name: value for name, value in options.items() if name not in FILE_OPTIONS}


def _chosen(*sets: Options) -> list[dict[str, Any]]:
    """Spelling out a default changes no hash, and neither does a later release's new option."""
    return [options.model_dump(exclude_defaults=True) for options in sets]


def _folder(out: Path, label: str, key: str) -> Path:
    """The label is for people. A run is found by its hash alone, so a model can be renamed."""
    ending = f"-{key[:HASH_LENGTH]}"
    return min((out / TRAINED).glob(f"*{ending}"), default=out / TRAINED / f"{label}{ending}")
