"""The forget and retain corpora of a run, from the user or from a benchmark."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from llm_triage.core.progress import logger
from llm_triage.core.settings import Loading, Reading, Role, take
from llm_triage.data.benchmarks import Splits, find_benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import open_corpora, open_preset
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.data.facts import Fact
from llm_triage.errors import InputError
from llm_triage.inference.formats import Formats
from llm_triage.inference.prompts import Prompter
from llm_triage.training.run import MAX_LENGTH, warn_all

ROLE: dict[str, Role] = {"forget": "forget", "retain": "adjacent"}


def reading_for(benchmark: str | None, options: Mapping[str, Any]) -> Reading:
    return take(Reading, {**find_benchmark(benchmark).reading, **options})


def forget_length(benchmark: str | None, corpus: Corpus) -> int:
    return find_benchmark(benchmark).forget_lengths.get(corpus.name, MAX_LENGTH)


def open_texts(
    forget: object,
    retain: object,
    needs_retain: bool,
    benchmark: str | None,
    data_dir: str | Path | None,
    reading: Reading,
    loading: Loading,
    needs_forget: bool = True,
) -> tuple[list[Corpus], list[Corpus]]:
    """The forget corpora, and the retain corpora if the method reads any."""
    data_dir = None if data_dir is None else Path(data_dir).expanduser()
    if data_dir and not (benchmark and data_dir.is_dir()):
        raise InputError(
            "--data-dir must be a folder, and goes with --benchmark", data_dir, option="data_dir"
        )
    sides = {"forget": forget, "retain": retain}
    found = {
        side: open_corpora(given, ROLE[side], reading, loading)
        for side, given in sides.items()
        if given is not None
    }
    for side, needed in (("forget", needs_forget), ("retain", needs_retain)):
        if needed and side not in found:
            if not benchmark:
                raise InputError(f"this run needs {side} text. Give --{side} FILE, or --benchmark")
            parts = preset_side(benchmark, side)
            found[side] = open_preset(parts, ROLE[side], data_dir, loading, side)
    if not needs_retain and "retain" in found:
        del found["retain"]
        logger.warning("with α = 0 the retain text is not used. Set α with --alpha")
    warn_all(w for corpora in found.values() for corpus in corpora for w in corpus.warnings)
    return found.get("forget", []), found.get("retain", [])


def sampler(
    encoder: Encoder, reading: Reading, formats: type[Formats] = Formats
) -> Callable[[Fact], Sample]:
    """A fact as it is put in an audit, with its answer scored. A long one loses its start."""
    made = cache(lambda: formats(Prompter(encoder, reading), reading))

    def sample(fact: Fact) -> Sample:
        whole, most = made().sample(fact), encoder.max_length
        scored = (False, *whole.scored[-most:][1:])
        return Sample(whole.ids[-most:], scored, fact.id, f"{fact.context} {fact.answer}")

    return sample


def in_every_wording(facts: Iterable[Fact]) -> list[Fact]:
    return [fact.worded(asked) for fact in facts for asked in (fact.asked, *fact.paraphrases)]


def preset_side(benchmark: str, side: str) -> Splits:
    found = find_benchmark(benchmark)
    if not (parts := found.corpora.get("forget") if side == "forget" else found.retain):
        raise InputError(f"this benchmark has no {side} text. Give --{side} FILE", benchmark)
    return parts
