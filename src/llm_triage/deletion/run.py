"""`deletion`: read the requests, test the model on each, and write each one's folder."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import Protocol, Runtime
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.encoding import Sample
from llm_triage.data.secrets.collect import NUMBERS, Secrets, collect
from llm_triage.data.secrets.words import digits_of, pattern_of
from llm_triage.deletion import outputs
from llm_triage.deletion.assess import decide
from llm_triage.deletion.control import run_controls
from llm_triage.deletion.examination import Examiner, quotes
from llm_triage.deletion.exposure import Exposure, Request
from llm_triage.deletion.files import Reading, values_of
from llm_triage.deletion.options import DeletionOptions
from llm_triage.deletion.ranking import look_alikes_of
from llm_triage.deletion.record import Control, Deletion, Examination, FileRead, Quotes
from llm_triage.deletion.retained import Others
from llm_triage.deletion.weighing import UNGUESSABLE
from llm_triage.errors import InputError
from llm_triage.probes.probing import RETAINED_TOKENS
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session import request as audit
from llm_triage.session.description import describe
from llm_triage.session.model import Model
from llm_triage.session.session import open_session

NAME, PRETRAINED, HOLDOUT = "model", "pretrained", "/holdout"
MOST_HOLDOUT_SECRETS, SHOWN_PEOPLE = 48, 20
AT_ONCE = 32  # requests whose prompts share batches


@dataclass(frozen=True)
class Folder:
    """One person's files, read."""

    files: list[FileRead]
    documents: Corpus
    secrets: Secrets
    warnings: list[Notice]
    without: Callable[[Collection[str]], Secrets]
    """Its secrets, if the names with these keys are not the person's."""

    @classmethod
    def read(cls, source: str | Path, options: DeletionOptions) -> Folder:
        listed = values_of(options.secrets, "secrets", options.encoding)
        lines = values_of(options.public, "public", options.encoding)
        public = list(map(pattern_of, lines))
        reading = Reading(source, options.encoding)
        documents = Corpus(_at_least_one(reading), "forget", "forget", str(source))
        if not reading.files:
            raise InputError("there is no file in it. Check the path", source)
        patterns = [re.compile(pattern) for pattern in options.pattern or ()]

        def without(staff: Collection[str]) -> Secrets:
            found = collect(documents, options.name or (), listed, patterns, staff)
            kept = [
                secret
                for secret in found.found
                if not any(one.fullmatch(secret.value) for one in public)
                if secret.kind != "sentence" or not any(map(pattern_of(secret.value).search, lines))
            ]
            return replace(found, found=kept)

        return cls(reading.files, documents, without(()), reading.log.warnings, without)


def _at_least_one(reading: Reading) -> Iterator[Document]:
    """A folder of scans has no text, and still gets its answer."""
    yield from reading
    yield Document("", "")


@dataclass(frozen=True)
class Answered:
    name: str
    out: Path | None
    found: Deletion
    results: Results
    quotes: Quotes
    request: Request


class Requests:
    """Any number of them against one model. Making this checks every input, and runs no model."""

    def __init__(
        self,
        model: object,
        folders: Mapping[str, tuple[str | Path, Path | None]],
        options: DeletionOptions,
        runtime: Runtime,
        base: object = None,
        pretrained: object = None,
        retain: str | Path | None = None,
        holdout: str | Path | None = None,
        tokenizer: object = None,
    ) -> None:
        """`folders` has each request's files, and the folder for its answer."""
        self.options, self.has_base = options, base is not None
        self.outs = {name: out for name, (_, out) in folders.items()}
        for out in filter(None, self.outs.values()):
            outputs.check(out)
        self.retain = None if retain is None else Reading(retain, options.encoding)
        self.folders = {name: Folder.read(source, options) for name, (source, _) in folders.items()}
        general = options.model_copy(update={"name": None, "secrets": None})
        self.holdout = None if holdout is None else Folder.read(holdout, general)
        if self.holdout:
            self._check_holdout(self.holdout, holdout)
        given = {NAME: model if self.has_base else None, PRETRAINED: pretrained}
        after = {name: one for name, one in given.items() if one is not None}
        self.session = open_session(
            audit.Request(
                base if self.has_base else model,
                after,
                {},
                tokenizer=tokenizer,
                protocol=Protocol(metrics=("ppl",), dtype=options.dtype, seed=options.seed),
                runtime=runtime.model_copy(update={"cache": False}),  # nothing of a person stays
                evidence=audit.Selection(needs=()),
            )
        )
        if self.session.checkpoints.keys() != after.keys():
            raise InputError("this folder holds several models. Name one of them", model)
        self._controls: dict[bool, Control] = {}
        self._unsure: set[str] = set()
        self._texts: list[Sample] = []
        self._kept: list[str] = []

    def _check_holdout(self, holdout: Folder, source: object) -> None:
        if not holdout.secrets.found:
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
    def examiner(self) -> Examiner:
        base = Model.base(self.session) if self.has_base else None
        return Examiner(self.model, self.options, self._kept, len(self.folders), base)

    @cached_property
    def others(self) -> Others:
        """A name that was only guessed, and stands beside many others, may be the firm's.

        The next likeliest takes its place, once.
        """
        others = self._read_others()
        for is_last in (False, True):
            if not (misread := [name for name in self.folders if self._is_misread(name, others)]):
                break
            for name in misread:
                folder = self.folders[name]
                staff = {one.key for one in folder.secrets.found if others.is_beside_many(one)}
                secrets = folder.without(staff)
                if is_last or len(secrets.people) != 1:
                    secrets = Secrets([replace(s, person=None) for s in secrets.found], [], False)
                    self._unsure.add(name)
                self.folders[name] = replace(folder, secrets=secrets)
            others = self._read_others()
        return others

    def _is_misread(self, name: str, others: Others) -> bool:
        secrets = self.folders[name].secrets
        people = (secret for secret in secrets.found if secret.is_person)
        return not secrets.sure_of_people and any(map(others.is_beside_many, people))

    def _read_others(self) -> Others:
        folders = self.folders | ({HOLDOUT: self.holdout} if self.holdout else {})
        others = Others({name: folder.secrets.found for name, folder in folders.items()})
        if self.retain:
            logger.info("Searching the retained data")
            clean = others.read_retained(self.retain, self.options.seed)
            self._kept, self._texts = [document.text for document in clean], []
            for document in clean:
                samples = self.session.encoder.samples(document)[:1]
                self._texts += [sample.cut(RETAINED_TOKENS) for sample in samples]
            if not self.retain.files:
                raise InputError("there is no file in it. Check --retain", self.retain.source)
        for name, folder in folders.items() if len(folders) > 1 else ():
            others.read_request(name, folder.documents, is_holdout=name == HOLDOUT)
        return others

    @cached_property
    def on_holdout(self) -> Examination | None:
        if self.holdout is None:
            return None
        few = replace(self.holdout.secrets, found=self.holdout.secrets.found[:MOST_HOLDOUT_SECRETS])
        request = self._request(replace(self.holdout, secrets=few))
        return Examiner(self.model, self.options, self._kept)([request], deeper=False)[0]

    def _request(self, folder: Folder, known: Request | None = None) -> Request:
        """Unmeasured. What `known` found in the pretrained model is public."""
        options = self.options
        request = Request(folder.secrets.sure_of_people, self.retain is not None)
        before = {own.secret for own in known.exposures if own.written} if known else ()
        for secret in folder.secrets.found:
            request.exposures.append(own := Exposure(secret, request))
            if secret.kind != "sentence":
                is_known = secret in before and not (secret.listed or secret.kind == "card")
                own.public = is_known or self.others.is_public(secret)
            elif secret not in before:
                own.wording = self.others.wording(secret)
        # Numbers that share their last digits, or are counted up, are one piece of evidence.
        taken: set[str] = set()
        for own in sorted(request.values.values(), key=lambda own: not own.public):
            digits = digits_of(own.secret.value)[-10:] if own.secret.kind in NUMBERS else ""
            own.counted_up = self.others.is_counted_up(own.secret)
            is_fair = not (own.public or own.counted_up)
            if is_fair and taken.isdisjoint(re.findall(r"(?=(\d{4}))", digits)):
                own.look_alikes = look_alikes_of(own.secret, options.look_alikes, options.seed)
            taken |= {digits[-4:], digits[-6:-2]}
        return request

    def answer_all(self, only: Sequence[str] | None = None) -> Iterator[Answered]:
        names, _ = list(self.folders if only is None else only), self.others
        for start in range(0, len(names), AT_ONCE):
            yield from self._answer(names[start : start + AT_ONCE])

    def _answer(self, names: Sequence[str]) -> Iterator[Answered]:
        options = self.options
        folders = [self.folders[name] for name in names]
        for name, folder in zip(names, folders, strict=True):
            files, secrets = len(folder.files), len(folder.secrets.found)
            logger.info(f"{name}: {files:,} file(s), {secrets:,} secret(s)")
        known: list[Request | None] = [None] * len(names)
        if source := self.session.checkpoints.get(PRETRAINED):
            known = [*(early := list(map(self._request, folders)))]
            pretrained = Model(self.session, "the pretrained model", source, None)
            Examiner(pretrained, options, self._kept)(early, deeper=False)
        now, before = (list(map(self._request, folders, known)) for _ in range(2))
        base = Model.base(self.session) if self.has_base else None
        after = self.examiner(now, retained=self._texts)
        earlier = Examiner(base, options, self._kept)(before, deeper=False) if base else None
        records = []
        for at, name in enumerate(names):
            records.append(found := self._record(name, after[at] if now[at].exposures else None))
            found.base = earlier[at] if earlier and found.model else None
            decide(found)
        self._add_controls(
            {r: d for r, d in zip(now, records, strict=True) if d.reason == "no-control"}
        )
        for at, (name, found) in enumerate(zip(names, records, strict=True)):
            said = quotes(now[at], options.seed)
            said.before_and_after = self.examiner.reply_to(before[at])
            results = self._results(found, folders[at])
            if out := self.outs[name]:
                copies = self.others.copies[name] if self.retain else None
                outputs.save(out, results, said, now[at], before[at], copies)
            yield Answered(name, out, found, results, said, now[at])

    def _add_controls(self, passing: Mapping[Request, Deletion]) -> None:
        """One for the requests that have numbers to rank, and one for those that have none."""

        def has_numbers(request: Request) -> bool:
            lots = filter(None, (own.look_alikes for own in request.exposures))
            return any(lot.possible >= UNGUESSABLE for lot in lots)

        like = {has_numbers(one): one for one in reversed([*passing])}
        if like := {sort: one for sort, one in like.items() if sort not in self._controls}:
            found = run_controls(self.examiner, [*like.values()], self._texts)
            self._controls |= dict(zip(like, found, strict=True))
        for request, record in passing.items():
            record.control = self._controls[has_numbers(request)]
            decide(record)

    def _record(self, name: str, examination: Examination | None) -> Deletion:
        folder, options = self.folders[name], self.options
        return Deletion(
            people=folder.secrets.people[:SHOWN_PEOPLE],
            unsure_of_person=name in self._unsure,
            files=folder.files,
            accept_left_out=options.accept_left_out,
            secrets=Counter(secret.kind for secret in folder.secrets.found),
            requests=len(self.folders),
            look_alikes=options.look_alikes,
            model=examination,
            holdout=self.on_holdout if examination else None,
            retained=self.others.record(name, self.retain.files) if self.retain else None,
            adapter=self.model.source.kind != "full" and not options.inseparable_adapters,
            light_effort=options.effort == "light",
        )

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
