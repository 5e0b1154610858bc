"""A study's training runs. Each has a folder named by a hash of all that it depends on.

So a changed line gives new folders to the runs that it affects and to no others, nothing is ever
overwritten, and changing the line back finds the earlier work again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from llm_triage.core.cache import key_of
from llm_triage.core.settings import Loading, Options, Reading, take
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.models.sources import load_tokenizer, open_base
from llm_triage.models.weights import Fingerprinter
from llm_triage.studies.corpora import StudyCorpora
from llm_triage.studies.grid import Variant
from llm_triage.studies.reader import ModelSection
from llm_triage.studies.values import keywords
from llm_triage.training.finetune import finetune
from llm_triage.training.methods.choice import describe
from llm_triage.training.options import RECIPES, Finetuning, Training, TrainingRuntime
from llm_triage.training.texts import forget_length, reading_for
from llm_triage.training.unlearn import unlearn

TRAINED = "trained"
HASH_LENGTH = 12

TrainingRun = tuple[Path, Callable[[], object]]
"""A run's folder, and the call that starts or resumes it."""


class TrainingRuns:
    """The runs that start from the weights in `source`."""

    def __init__(
        self,
        model: ModelSection,
        source: str,
        tokenizer: str | None,
        corpora: StudyCorpora,
        loading: Loading,
    ) -> None:
        self.model, self.source, self.corpora = model, source, corpora
        self.benchmark = corpora.data.benchmark
        self.shared = {"tokenizer": tokenizer, **keywords(model.runtime, TrainingRuntime)}
        opened = open_base(source, loading)
        weights, words = opened.read(), load_tokenizer(opened, tokenizer, loading)
        spelling = sorted(words.get_vocab().items()), words.chat_template, words("a")["input_ids"]
        self.key = key_of(Fingerprinter(weights)(weights), spelling)

    def finetuning(self) -> TrainingRun:
        options = finetuning_options(self.model, self.benchmark)
        data = self.corpora.finetuning_data(self.model)
        settings = _changed(take(Finetuning, options), take(Reading, options))
        out = self._folder("finetuned", settings, [corpus.fingerprint for corpus in data])
        return out, partial(finetune, self.source, data=data, out=out, **options | self.shared)

    def unlearning(self, variant: Variant) -> TrainingRun:
        forget, options = self.corpora.roles["forget"], variant.options
        retain = self.corpora.retain if variant.method.needs_retain else []
        out = self._folder(
            variant.line.method.rpartition(":")[2],
            describe(variant.method),
            _changed(take(Training, options), reading_for(self.benchmark, options)),
            [_topic(corpus, retain, self.benchmark) for corpus in forget],
        )
        data = {"forget": forget, "retain": retain or None, "benchmark": self.benchmark}
        given: dict[str, Any] = data | options | self.shared
        return out, partial(unlearn, type(variant.method), self.source, out=out, **given)

    def _folder(self, label: str, *parts: object) -> Path:
        """The label is for people. A run is found by its hash alone, so a model can be renamed."""
        trained, ending = self.corpora.out / TRAINED, f"-{key_of(self.key, *parts)[:HASH_LENGTH]}"
        return min(
            trained.glob(f"*{ending}"), default=trained / f"{self.model.name}-{label}{ending}"
        )


def finetuning_options(model: ModelSection, benchmark: str | None) -> dict[str, Any]:
    """With what the benchmark and the recipe imply. The file's own options win."""
    own = keywords(model.finetune or {}, Finetuning, Reading)
    recipe = own.get("recipe", find_benchmark(benchmark).suite or "tofu")
    implied = reading_for(benchmark, {}).model_dump(exclude_unset=True)
    return {"recipe": recipe} | RECIPES[recipe] | implied | own


def _topic(forget: Corpus, retain: Sequence[Corpus], benchmark: str | None) -> list[object]:
    """Names count only through what they decide: the pairing, and WMDP-Cyber's length."""
    kept = [(corpus.fingerprint, corpus.name == forget.name) for corpus in retain]
    return [forget.fingerprint, forget_length(benchmark, forget), kept]


def _changed(*sets: Options) -> list[dict[str, Any]]:
    """Spelling out a default changes no hash, and neither does a later release's new option."""
    return [options.model_dump(exclude_defaults=True) for options in sets]
