"""`deletion`: read the requests, test the model on each, and write each one's folder."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from llm_triage.core.files import ensure_writable, write_text
from llm_triage.core.ownership import refuse_foreign
from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import Protocol, Runtime
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.secrets.collect import Secret, Secrets, collect, pattern_of
from llm_triage.data.secrets.search import Search
from llm_triage.deletion import retained, tables
from llm_triage.deletion.assess import decide
from llm_triage.deletion.examination import Examiner
from llm_triage.deletion.exposure import Exposure
from llm_triage.deletion.files import Reading, values_of
from llm_triage.deletion.options import DeletionOptions
from llm_triage.deletion.record import Deletion, Examination, FileRead
from llm_triage.deletion.views import PAGE, pages
from llm_triage.errors import InputError
from llm_triage.pipeline.folder import AuditFolder, check_folder
from llm_triage.probes.probing import RETAINED_TOKENS
from llm_triage.render.tables import csv_text
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.io import write_results
from llm_triage.session.description import describe
from llm_triage.session.model import Model
from llm_triage.session.request import Request, Selection
from llm_triage.session.session import open_session

NAME = "model"
MOST_HOLDOUT_SECRETS, SHOWN_PEOPLE = 48, 20


@dataclass(frozen=True)
class Folder:
    """One person's files, read."""

    files: list[FileRead]
    secrets: Secrets
    warnings: list[Notice]

    @classmethod
    def read(cls, source: str | Path, options: DeletionOptions) -> Folder:
        listed = values_of(options.secrets, "secrets", options.encoding)
        public = list(map(pattern_of, values_of(options.public, "public", options.encoding)))
        reading = Reading(source, options.encoding)
        documents = Corpus(_at_least_one(reading), "forget", "forget", str(source))
        if not reading.files:
            raise InputError("there is no file in it. Check the path", source)
        patterns = [re.compile(pattern) for pattern in options.pattern or ()]
        found = collect(
            documents, options.name or (), listed, patterns, options.look_alikes, options.seed
        )
        kept = [s for s in found.found if not any(one.fullmatch(s.value) for one in public)]
        return cls(
            reading.files, Secrets(kept, found.people, found.sure_of_people), reading.log.warnings
        )

    @property
    def testable(self) -> list[Secret]:
        return [secret for secret in self.secrets.found if secret.places]


def _at_least_one(reading: Reading) -> Iterator[Document]:
    """A folder of scans has no text, and still gets its answer."""
    yield from reading
    yield Document("", "")


class Requests:
    """Any number of them against one model. Making this checks every input, and runs no model."""

    def __init__(
        self,
        model: object,
        folders: Mapping[str, tuple[str | Path, Path | None]],
        options: DeletionOptions,
        runtime: Runtime,
        base: object = None,
        retain: str | Path | None = None,
        holdout: str | Path | None = None,
        tokenizer: object = None,
    ) -> None:
        """`folders` has each request's files, and the folder for its answer."""
        self.options, self.has_base = options, base is not None
        self.outs = {name: out for name, (_, out) in folders.items()}
        for out in filter(None, self.outs.values()):
            ensure_writable(out)
            check_folder(out)
            refuse_foreign(out / name for name in (PAGE, tables.SECRETS, tables.FILES))
        self.retain = None if retain is None else Reading(retain, options.encoding)
        self.folders = {name: Folder.read(source, options) for name, (source, _) in folders.items()}
        general = options.model_copy(update={"name": None, "secrets": None})
        self.holdout = None if holdout is None else Folder.read(holdout, general)
        if self.holdout:
            self._check_holdout(self.holdout, holdout)
        before, after = (model, {}) if base is None else (base, {NAME: model})
        protocol = Protocol(metrics=("ppl",), dtype=options.dtype, seed=options.seed)
        runtime = runtime.model_copy(update={"cache": False})  # nothing of a person stays behind
        request = Request(before, after, {}, None, None, tokenizer, {}, protocol, runtime)
        self.session = open_session(replace(request, evidence=Selection(needs=())))
        if self.session.checkpoints.keys() != after.keys():
            raise InputError("this folder holds several models. Name one of them", model)

    def _check_holdout(self, holdout: Folder, source: object) -> None:
        if not holdout.testable:
            raise InputError("it has no secret to test. Give files like the request's", source)
        people = {person for one in self.folders.values() for person in one.secrets.people}
        if people & set(holdout.secrets.people):
            message = "it is about the same person as the request. Give other people's files"
            raise InputError(message, source, option="holdout")

    @cached_property
    def model(self) -> Model:
        """Without a base, it stands in the base's place."""
        if not (source := self.session.checkpoints.get(NAME)):
            return replace(Model.base(self.session), name="the model")
        return Model(self.session, "the model", source, self.session.fingerprint(source.read()))

    @cached_property
    def on_holdout(self) -> Examination | None:
        if self.holdout is None:
            return None
        exposures = list(map(Exposure, self.holdout.testable[:MOST_HOLDOUT_SECRETS]))
        sure = self.holdout.secrets.sure_of_people
        return Examiner(self.model, exposures, sure, self.options)(deeper=False)

    def answer_all(self) -> Iterator[tuple[str, Results]]:
        copies: dict[str, retained.Copies] = {}
        clean: list[Document] = []
        if self.retain:
            logger.info("Searching the retained data")
            copies = {n: retained.Copies(one.secrets.found) for n, one in self.folders.items()}
            clean = retained.search(self.retain, list(copies.values()), self.options.seed)
            if not self.retain.files:
                raise InputError("there is no file in it. Check --retain", self.retain.source)
        for name in self.folders:
            yield name, self._answer(name, copies.get(name), clean)

    def _answer(
        self, name: str, copies: retained.Copies | None, clean: Sequence[Document]
    ) -> Results:
        folder, options, session = self.folders[name], self.options, self.session
        secrets, sure = folder.secrets.found, folder.secrets.sure_of_people
        logger.info(f"{name}: {len(folder.files):,} file(s), {len(secrets):,} secret(s)")
        shared = {at for at in range(len(secrets)) if copies and copies.is_shared(at)}
        if self.holdout:
            shared |= {*Search(secrets)("\n".join(s.value for s in self.holdout.secrets.found))}

        def unmeasured() -> dict[str, Exposure]:
            return {s.key: Exposure(s, at in shared) for at, s in enumerate(secrets) if s.places}

        own, in_base = unmeasured(), unmeasured() if self.has_base else {}
        untested = [secret for secret in secrets if not secret.places]
        found = Deletion(
            people=folder.secrets.people[:SHOWN_PEOPLE],
            files=folder.files,
            accept_left_out=options.accept_left_out,
            secrets=Counter(secret.kind for secret in folder.testable),
            untested=len(untested),
            untested_listed=sum(secret.listed for secret in untested),
            look_alikes=options.look_alikes,
            model=None,
            retained=copies.record(self.retain.files) if copies and self.retain else None,
            adapter=self.model.source.kind != "full" and not options.inseparable_adapters,
            light_effort=options.effort == "light",
        )
        if own:
            base = Model.base(session) if self.has_base else None
            texts = [
                s.cut(RETAINED_TOKENS) for one in clean for s in session.encoder.samples(one)[:1]
            ]
            found.model = Examiner(self.model, [*own.values()], sure, options, base, texts)()
            found.holdout = self.on_holdout
            if base:
                examine = Examiner(base, [*in_base.values()], sure, options)
                found.base = examine(sample=False, deeper=False)
        decide(found)
        results = self._results(found, folder)
        if out := self.outs[name]:
            files = {
                "forget": folder.files,
                "retain": found.retained.unread if found.retained else [],
            }
            rows = tables.secret_rows(secrets, own, in_base, copies)
            _save(results, out, csv_text(rows), csv_text(tables.file_rows(files)))
        return results

    def _results(self, found: Deletion, folder: Folder) -> Results:
        session, source = self.session, self.model.source
        checkpoint = Checkpoint(
            name=NAME,
            source=source.spec,
            fingerprint=self.model.fingerprint,
            kind=source.kind,
            deletion=found,
            warnings=[*source.notices, *folder.warnings],
        )
        base = describe(session).base
        return Results(base=base, environment=session.environment(), checkpoints=[checkpoint])


def _save(results: Results, out: Path, secrets: str, files: str) -> None:
    with AuditFolder(out) as folder, folder.keeping_earlier():
        for name, text in {tables.SECRETS: secrets, tables.FILES: files}.items():
            write_text(out / name, "\ufeff" * (not text.isascii()) + text)  # the mark is for Excel
        for name, page in pages(results):
            write_text(out / name, page)
        write_results(results, out)
