"""A study's corpora, opened once for all of its runs."""

from __future__ import annotations

import json
from functools import cache, cached_property
from pathlib import Path

from llm_triage.core.files import write_text
from llm_triage.core.settings import ROLES, Loading, Protocol, Reading, Role
from llm_triage.data.columns import AS_NAMED
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import open_corpora, open_roles
from llm_triage.studies.document import with_line_number
from llm_triage.studies.reader import ModelSection, Study
from llm_triage.studies.values import build
from llm_triage.training.texts import open_texts


class StudyCorpora:
    def __init__(self, study: Study, loading: Loading) -> None:
        self.data, self.out, self.loading = study.data, study.out, loading
        self.needs = study.needs
        self.reading = build(Reading, study.data.given)
        self.specs = {role: getattr(study.data, role) for role in ROLES}
        self._open = cache(lambda specs: open_corpora(specs, "forget", self.reading, loading))

    @cached_property
    def roles(self) -> dict[Role, list[Corpus]]:
        data = self.data
        with with_line_number(data.given, data.given):
            corpora = open_roles(
                self.specs, data.benchmark, data.data_dir, self.reading, self.loading, self.needs
            )
        return {
            role: [c.first(data.first.get(role)) for c in corpora if c.role == role]
            for role in ROLES
        }

    @cached_property
    def retain(self) -> list[Corpus]:
        """The file's own, else the benchmark's, else the adjacent corpora."""
        data = self.data
        limit = data.first.get("retain", None if data.retain else data.first.get("adjacent"))
        with with_line_number(data.given.get("retain") or data.given, data.given):
            if data.retain:
                corpora = open_corpora(data.retain, "adjacent", self.reading, self.loading)
            elif data.benchmark_retains:
                forget, where = self.roles["forget"], (data.benchmark, data.data_dir)
                _, corpora = open_texts(forget, None, True, *where, self.reading, self.loading)
            else:
                corpora = self.roles["adjacent"]
        return [corpus.first(limit) for corpus in corpora]

    def finetuning_data(self, model: ModelSection) -> list[Corpus]:
        """What the model is fine-tuned on: by default, the forget and adjacent corpora."""
        node = (model.finetune or {}).get("data")
        if node is None:
            return self.roles["forget"] + self.roles["adjacent"]
        with with_line_number(node, self.data.given):
            return self._open(tuple(node))

    def audited(self) -> dict[Role, object]:
        """The roles as `audit` takes them. Cut corpora become files, so its command repeats it."""
        return {
            role: {corpus.name: self._file_of(corpus) for corpus in self.roles[role]}
            if role in self.data.first
            else self.specs[role]
            for role in ROLES
        }

    def for_audit(self, protocol: Protocol) -> Protocol:
        """`columns` is a mistake if it fits no file, and the files of cut corpora have ours."""
        whole = (c for role in ROLES if role not in self.data.first for c in self.roles[role])
        if any(AS_NAMED in corpus.notes for corpus in whole):
            return protocol
        return Protocol(**protocol.model_dump(exclude_unset=True, exclude={"columns"}))

    def _file_of(self, corpus: Corpus) -> Path:
        path = self.out / "data" / f"{corpus.role}-{corpus.fingerprint[:12]}.jsonl"
        rows = (
            {"id": d.id, "messages": [{"role": who, "content": said} for who, said in d.turns]}
            if d.turns
            else {"id": d.id, "text": d.text}
            for d in corpus
        )
        # The byte-order mark overrules an `encoding` that is meant for the user's own files.
        mark = "\ufeff" if self.reading.encoding else ""
        write_text(path, mark + "".join(json.dumps(row) + "\n" for row in rows))
        return path
