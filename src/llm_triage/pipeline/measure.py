"""More evidence for a finished run."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from llm_triage.core.progress import quietly
from llm_triage.core.records import Notice
from llm_triage.core.settings import Runtime
from llm_triage.data.data import is_given
from llm_triage.errors import InputError
from llm_triage.evidence.registry import FLAGS, KINDS, assess, flag_of, select
from llm_triage.pipeline.folder import AuditFolder, check_folder
from llm_triage.pipeline.reopen import Run, choose, reopen
from llm_triage.results.audit import Results
from llm_triage.results.inputs import is_in_memory
from llm_triage.session.request import Selection, option_words
from llm_triage.session.workers import Workers

MEASURE = "llm-triage measure"


def select_kinds(kinds: Sequence[str], keywords: Mapping[str, Any]) -> Selection:
    """As `audit` would, given those kinds' flags."""
    names = [flag_of(one) for typed in kinds for one in typed.split(",")]
    if not (asked := select(dict.fromkeys(names, True) | dict(keywords))).kinds:
        raise InputError(f"name a kind of evidence to measure: {', '.join(FLAGS)}")
    return asked


def measure_more(run: Run, asked: Selection, runtime: Runtime, names: Sequence[str] = ()) -> None:
    """Add to `run.results`, and to its folder. `names` chooses checkpoints."""
    results, workers = run.results, Workers.current()
    with (
        quietly(runtime.quiet or not workers.leads),
        AuditFolder(run.folder if workers.leads else None) as folder,
    ):
        check_folder(folder.path, asked.kinds)
        run.catch_up(workers.from_first(folder.earlier(), Results))
        needs_checkpoints = any(KINDS[name].fields for name in asked.kinds)
        chosen = choose(results, names) if needs_checkpoints else []
        left = {
            name: options
            for name, options in asked.kinds.items()
            if not ((add := KINDS[name].without_models) and add(results, chosen, options))
        }
        if not left:
            assess(results)
            folder.save(results)
            return
        from llm_triage.pipeline.driver import add_evidence, input_warnings, plan_evidence

        session = reopen(run, replace(asked, kinds=left), runtime, chosen)
        session.workers = workers
        planned = plan_evidence(session)
        session.tell(input_warnings(planned))
        run.told = session.told
        if results.inputs and is_given(asked.shared.holdout):
            sources = [corpus.source for corpus in session.holdout]
            results.inputs.holdout = [
                str(Path(s).absolute()) if Path(s).exists() else s
                for s in sources
                if not is_in_memory(s)
            ]
        _note_command(results, run, asked, names)
        add_evidence(session, planned, results, folder)


def _note_command(results: Results, run: Run, asked: Selection, names: Sequence[str]) -> None:
    options = {key: value for key, value in asked.given.items() if key not in asked.named}
    words = [run.folder, *sorted(asked.named), *option_words(options | {"checkpoint": names})]
    if results.command and all(isinstance(word, str | os.PathLike) for word in words):
        line = f"{MEASURE} {shlex.join(map(str, words))}"
        results.command = "\n".join(dict.fromkeys([*results.command.splitlines(), line]))


def failures(results: Results, kinds: Iterable[str], names: Sequence[str] = ()) -> list[Notice]:
    """Of those kinds, on the run and on the checkpoints that `names` chooses."""
    codes = {KINDS[kind].failed for kind in kinds}
    own = [c.warnings for c in results.checkpoints if c.name in names or not names]
    return [notice for some in (results.warnings, *own) for notice in some if notice.code in codes]
