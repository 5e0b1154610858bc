"""What was measured and how, so that the run can be checked, repeated and cited."""

from __future__ import annotations

from llm_triage.core.settings import Protocol, flag
from llm_triage.render import words
from llm_triage.render.blocks import Block, Code, Content, Fold, Heading, Section, Table
from llm_triage.render.view import Group, View, settings_of
from llm_triage.results.audit import Results

CITATION = """@misc{ataee-triage,
  title  = {{LLM} Unlearning Evaluation with {TRIAGE}},
  author = {Ataee, Danial and Triantafillou, Peter}
}"""
FINGERPRINT = 16  # characters shown; results.json has them all


def build(view: View) -> Section | None:
    if view.entries and all(entry.checkpoint.deletion for entry in view.entries):
        return None  # no shift was measured
    one_table = (
        len(view.runs) == 1 and view.runs[0].protocol is None
    )  # its groups have all in common
    blocks = (
        _blocks(Group("", view.entries)) if one_table and view.entries else view.by_group(_blocks)
    )
    source = "The measures and the class rule are those of Danial Ataee and Peter Triantafillou."
    return Section("Protocol and sources", [*blocks, Heading("Cite"), source, Code(CITATION)])


def _blocks(group: Group) -> list[Block]:
    runs = group.runs
    blocks: list[Block] = [_summary(group.run)]
    if group.run.corpora:
        blocks.append(_corpora(group))
    if commands := [run.command for run in runs if run.command]:
        blocks += [Heading("Repeat the run"), *map(Code, dict.fromkeys(commands))]
    details = [_options(group), *([_models(group)] if group.run.protocol else [])]
    if keys := list(dict.fromkeys(key for run in runs for key in run.environment)):
        rows = [[key, *(run.environment.get(key) for run in runs)] for key in keys]
        headings = [f"Run {n + 1}" if runs[1:] else "Value" for n in range(len(runs))]
        caption = "Versions, device and time."
        details.append(Table(f"environment{group.suffix}", caption, ["Item", *headings], rows))
    return [*blocks, *(Fold(table.caption.rstrip("."), [table]) for table in details)]


def _summary(run: Results) -> str:
    if run.protocol is None:
        return "These shifts were measured elsewhere. Only their classes were worked out here."
    default = settings_of(run.model_copy(update={"protocol": Protocol(), "thresholds": Protocol()}))
    changed = [f"{flag(k)} {v}" for k, v in settings_of(run).items() if v != default[k]]
    text = f"The protocol is the default{', but for ' * bool(changed)}{', '.join(changed)}."
    if "chess" in run.protocol.metrics:
        text += f" CHess was estimated with --hessian {run.protocol.hessian}."
    if run.work:
        sketched = run.work.parameters_measured < run.work.parameters
        text += (
            f" The shifts cover {len(run.matrices):,} weight matrices with "
            f"{run.work.parameters:,} parameters"
            + f", of which a sketch measured {run.work.parameters_measured:,}" * sketched
            + "."
        )
    return text


def _short(fingerprint: str | None) -> str | None:
    return fingerprint and fingerprint[:FINGERPRINT]


def _corpora(group: Group) -> Table:
    rows: list[list[Content]] = [
        [
            c.name,
            c.role,
            c.source,
            c.documents,
            c.subsets,
            c.samples,
            c.tokens,
            _short(c.fingerprint),
        ]
        for c in group.run.corpora
    ]
    counts = ["Documents", "Subsets", "Samples each", "Tokens"]
    columns = ["Corpus", "Role", "Source", *counts, "Fingerprint"]
    return Table(
        f"corpora{group.suffix}", "The corpora and what was drawn from them.", columns, rows
    )


def _options(group: Group) -> Table:
    rows = [[key.replace("_", " "), value] for key, value in settings_of(group.run).items()]
    caption = "Every option that defines the numbers." if group.run.protocol else "The thresholds."
    return Table(f"protocol{group.suffix}", caption, ["Option", "Value"], rows)


def _models(group: Group) -> Table:
    base = group.run.base
    size = f"{base.parameters:,} parameters" if base.parameters else None
    rows = [["base model", base.source, base.architecture, size, _short(base.fingerprint)]]
    for entry in group.entries:
        c = entry.checkpoint
        tags = ", ".join(f"{key}: {words.tag_text(value)}" for key, value in c.tags.items())
        rows.append([entry.name, c.source, c.kind, tags or None, _short(c.fingerprint)])
    columns = ["Name", "Source", "Kind", "Details", "Fingerprint"]
    return Table(f"models{group.suffix}", "The models and their fingerprints.", columns, rows)
