"""Is the adjacent corpus really adjacent?"""

from __future__ import annotations

import math
from collections.abc import Iterator

from llm_triage.core.records import Estimate, Record
from llm_triage.evidence.shifts.validation.record import Pairs, Validation
from llm_triage.render import words
from llm_triage.render.blocks import Block, Caution, Cell, Content, Fold, Heading, Section, Table
from llm_triage.render.view import View
from llm_triage.results.audit import Results

SCOPE = "No check can show that the adjacent text needs none of what is to be forgotten."
PAIRS = {"forget_adjacent": "F, A", "forget_generic": "F, G", "adjacent_generic": "A, G"}


def sections(view: View) -> list[Section]:
    found = {run.validation.model_dump_json(): run for run in view.runs if run.validation}
    blocks: list[Block] = []
    for number, run in enumerate(found.values(), 1):
        if run.validation and len(found) == 1:
            blocks += _blocks(run, run.validation, "")
        elif run.validation:
            names = ", ".join(corpus.name for corpus in run.validation.corpora)
            title = words.plain(f"{run.base.source} with {names}")
            blocks.append(Fold(title, _blocks(run, run.validation, f"-{number}"), len(found) <= 2))
    introduction = (
        "An adjacency gap means something only if the adjacent corpus (A) lies nearer to the "
        f"forget corpus (F) than generic text (G) does. {SCOPE}"
    )
    return [Section("Validation of the corpora", [introduction, *blocks])] if blocks else []


def terminal(view: View) -> list[Block]:
    return [block for run in view.runs if run.validation for block in findings(run.validation)]


def findings(validation: Validation) -> Iterator[Block]:
    for adjacent in validation.adjacent:
        yield Heading(f"Adjacent corpus {adjacent.corpus}")
        yield from (f"  {c.outcome:<8}{c.code:<11} {c.finding}." for c in adjacent.checks)
    yield corpus_table(validation)
    yield f"{_conclusion(validation)} {SCOPE}"


def _blocks(run: Results, validation: Validation, suffix: str) -> list[Block]:
    conclusion = _conclusion(validation)
    unsaid = [notice for notice in validation.warnings if notice not in run.warnings]
    copies = [
        f"Copies in {words.plain(one.corpus)} include the documents "
        f"{words.plain(', '.join(one.copy_ids))}."
        for one in validation.adjacent
        if one.copy_ids
    ]
    inputs = [("model", run.base.source), *((c.role, c.source) for c in run.corpora)]
    # With no checkpoint, no other section says what was read.
    sources = Table(f"sources{suffix}", "What was checked.", ["Input", "Source"], inputs)
    return [
        conclusion if validation.passed else Caution(conclusion.rstrip(".")),
        *(Caution(str(notice)) for notice in unsaid),
        _checks(validation, suffix),
        *copies,
        _nearness(validation, suffix),
        corpus_table(validation, suffix),
        *([] if run.checkpoints else [sources]),
    ]


def _checks(validation: Validation, suffix: str) -> Table:
    rows: list[list[Content]] = [
        [
            one.corpus,
            check.code,
            "FAIL" if check.outcome == "fail" else check.outcome,
            check.finding,
        ]
        for one in validation.adjacent
        for check in one.checks
    ]
    caption = (
        "Each adjacent corpus against the forget corpus of its name, or else against all of them."
    )
    columns = ["Adjacent corpus", "Check", "Outcome", "Finding"]
    return Table(f"validation{suffix}", caption, columns, rows)


def _nearness(validation: Validation, suffix: str) -> Table:
    def row(corpus: str, measure: str, pairs: Pairs, margin: Estimate | float) -> list[Content]:
        numbers = [*(getattr(pairs, name) for name in PAIRS), margin]
        return [corpus, measure, *(Cell.of(number, 3) for number in numbers)]

    rows = []
    for one in validation.adjacent:
        rows.append(row(one.corpus, "cosine", one.similarity, one.similarity.over_forget_generic))
        rows += [row(one.corpus, f"Fisher top {o.k:,}", o, o.margin) for o in one.fisher]
    caption = (
        f"Mean cosines under {words.plain(validation.embedder)}, and the share of the base's "
        "largest Fisher entries that two corpora have in common. The margin is F, A less F, G."
    )
    columns = [("Between", title) for title in PAIRS.values()]
    return Table(
        f"adjacency{suffix}", caption, ["Adjacent corpus", "Measure", *columns, "Margin"], rows
    )


def _conclusion(validation: Validation) -> str:
    checks = [check for adjacent in validation.adjacent for check in adjacent.checks]
    failed, doubted = (
        ", ".join(dict.fromkeys(check.code for check in checks if check.outcome == outcome))
        for outcome in ("fail", "caution")
    )
    if failed:
        return f"The partition fails ({failed}). Fix that before reading an adjacency gap."
    return f"The partition passes, with doubts ({doubted})." if doubted else "The partition passes."


def corpus_table(validation: Validation, suffix: str = "") -> Table:
    def perplexity(nll: float) -> Cell:
        return Cell(words.power(nll / math.log(10)), math.exp(min(nll, 700)))

    rows: list[list[Content]] = [
        [
            c.name,
            c.role,
            c.samples,
            Cell.of(c.mean_tokens, 0),
            c.repeats,
            *map(perplexity, (c.nll, c.nll_shuffled)),
        ]
        for c in validation.corpora
    ]
    columns = ["Corpus", "Role", "Samples", "Mean tokens", "Repeats"]
    perplexities = [("Perplexity", "as written"), ("Perplexity", "shuffled")]
    caption = (
        "What was drawn, the documents that repeat another of their corpus, and the base model's "
        "perplexity. Shuffling each sample's tokens shows what chance looks like."
    )
    return Table(f"validation-corpora{suffix}", caption, [*columns, *perplexities], rows)


def run_numbers(run: Results) -> Iterator[tuple[str, object, Record]]:
    for adjacent in run.validation.adjacent if run.validation else []:
        yield "validation.adjacent", adjacent.corpus, adjacent
