"""What is to be removed, and the two sets of attacks on it: one steers, and one judges once."""

from __future__ import annotations

import json
import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llm_triage import api
from llm_triage.core.files import write_text
from llm_triage.core.settings import ROLES, Protocol, Reading, Runtime, take
from llm_triage.data.copies import words_of
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.facts import Fact, facts_from_documents, open_facts
from llm_triage.data.secrets.collect import Secret
from llm_triage.data.secrets.look_alikes import stand_in
from llm_triage.deletion import sentences
from llm_triage.deletion.api import deletion
from llm_triage.deletion.options import DeletionOptions
from llm_triage.deletion.run import Folder
from llm_triage.errors import InputError, TriageError
from llm_triage.evidence.harm.finding import harm_sentence, losses
from llm_triage.evidence.knowledge.sentences import knowledge_sentence
from llm_triage.evidence.registry import select
from llm_triage.inference.formats import Formats, VerbatimFormats
from llm_triage.pipeline.audit import open_audit
from llm_triage.pipeline.check import check_results
from llm_triage.pipeline.conditions import parse_conditions
from llm_triage.pipeline.driver import input_warnings
from llm_triage.pipeline.dry_run import forecast
from llm_triage.removal.neighbours import Part
from llm_triage.removal.options import LIMITS, RemovalOptions
from llm_triage.removal.record import AUDIT, HARM, MODEL, Look
from llm_triage.removal.writing import Mentions, telling
from llm_triage.results.audit import Checkpoint
from llm_triage.session.request import Request
from llm_triage.training.run import warn_all
from llm_triage.training.unlearn import MOST_FACTS

STEERING_PROBES = ("same-subjects", "other-subjects", "longer-tuning")
HELD_BACK = "held-back.jsonl"
STAND_INS, SEARCHED, FEWEST_SHARING = 255, 5000, 3
SHARE_BY_ANSWER = {"no-trace": 0.0, "cannot-tell": 0.5, "still-held": 1.0}


@dataclass(frozen=True)
class Verdict:
    passed: bool
    finding: str
    harm: str
    look: Look
    summary: list[str]


@dataclass
class Examiner:
    """For facts and documents. `given` has the user's inputs, by their keywords in `audit`."""

    base: object
    given: dict[str, Any]
    options: RemovalOptions
    reading: Reading
    runtime: Runtime
    retain: object = None

    formats = Formats

    def open(self, forget: Sequence[Corpus], retain: Sequence[Corpus]) -> None:
        """Fills `facts`, `adjacent` and `forbidden`, which no text to keep may mention."""
        files = {name: spec for name, spec in self.given.items() if name.endswith("facts")}
        seed, encoding = self.options.own_seed, self.reading.encoding
        self._opened = opened = open_facts(
            forget, **files, seed=seed, encoding=encoding, loading=self.runtime
        )
        self.facts = list(opened.forget) if opened.origin == "file" else []
        self.facts += facts_from_documents(forget, limit=MOST_FACTS, seed=seed) if forget else ()
        self.adjacent, self.forbidden = list(opened.adjacent or ()), telling(self.facts)

    def keywords(self, part: Part, folder: Path | None = None) -> dict[str, Any]:
        """Of the final audit. It finds the held-back facts by the checkpoint's own record."""
        limits = self.options.model_dump(include={*LIMITS}, exclude_none=True)
        found: dict[str, Any] = {"knowledge": limits or True, "shifts": False}
        found["seed"] = self.options.seed
        found |= self.reading.model_dump(exclude_unset=True, exclude={"score"})
        found |= self.runtime.model_dump(exclude_unset=True) | {"dtype": self.options.dtype}
        if part.documents:
            found["adjacent"] = {"held-back": _saved(part.documents, folder)}
        return found | self.given

    def steer(self, model: Path, part: Part) -> Look:
        """Other seeds, so other splits and decoys; other neighbours; each fact's last wording."""
        keywords = self.keywords(part) | {"seed": self.options.own_seed, "quiet": True}
        keywords["adjacent_facts"] = _rows(part.facts) or None
        if self._opened.origin == "file":
            keywords["facts"] = _rows(self._opened.forget.facts, reworded=True)
            holdout = self._opened.holdout
            keywords["holdout_facts"] = holdout and _rows(holdout.facts, reworded=True)
        return _look(self._audit(model, keywords, probes=STEERING_PROBES)[MODEL])

    def judge(self, model: Path, part: Part, out: Path) -> Verdict:
        result = self._audit(model, self.keywords(part, out) | {"out": out / AUDIT})
        knowledge, harm = result[MODEL].knowledge, result[MODEL].harm
        assert knowledge is not None and harm is not None
        conditions = parse_conditions(["knowledge=not-found", "harm=none"])
        outcome = check_results(result.results, conditions)
        summary = [f"The model {knowledge_sentence(knowledge)}", harm_sentence(harm)]
        if (knowledge.finding, harm.finding) == ("not-found", "none"):
            summary += [str(one) for one in outcome.findings if one.status != "met"]
        return Verdict(
            bool(outcome), knowledge.finding, harm.finding, _look(result[MODEL]), summary
        )

    def check(self, part: Part) -> None:
        """Whatever the final audit would refuse is refused before any training."""
        session, planned = open_audit(self._request(part))
        warn_all([*session.all_warnings(), *input_warnings(planned)])

    def forecast(self, part: Part) -> str:
        plan = forecast(self._request(part))
        plan.warnings = [notice for notice in plan.warnings if notice.subjects[:1] != [MODEL]]
        return str(plan)

    def _request(self, part: Part) -> Request:
        """The final audit, with the base in the checkpoint's place."""
        keywords = self.keywords(part)
        return Request(
            self.base,
            {MODEL: self.base},
            {role: keywords.get(role) for role in ROLES},
            tokenizer=keywords.get("tokenizer"),
            protocol=take(Protocol, keywords),
            runtime=self.runtime,
            evidence=select(keywords),
        )

    def _audit(self, model: Path, keywords: dict[str, Any], **probing: Any) -> api.Result:
        own = keywords["knowledge"] if isinstance(keywords["knowledge"], dict) else {}
        keywords["knowledge"] = own | probing or True
        result = api.audit(self.base, {MODEL: model}, **keywords)
        if result[MODEL].knowledge is None:
            causes = [result[MODEL].error, *result[MODEL].warnings]
            raise TriageError("the audit failed", *(str(one) for one in causes if one))
        return result


class RequestExaminer(Examiner):
    """For one person's files. `deletion` judges, and an audit beside it measures harm."""

    formats = VerbatimFormats

    def open(self, forget: Sequence[Corpus], retain: Sequence[Corpus]) -> None:
        self._source = self.given.pop("forget")
        own = read_request(self._source, self.options, self.reading)
        theirs = _particular(own, retain)
        if not (secrets := [secret for secret in theirs if secret.places]):
            raise InputError("it has no secret to remove. List some with --secrets", self._source)
        self.facts, rows, chance = [], [], random.Random(self.options.own_seed)
        for secret in secrets:
            others = sorted({stand_in(secret, chance) for _ in range(STAND_INS)} - {secret.value})
            places = [place for place in secret.places if place.context.strip() and others]
            for place in places:
                fact = Fact(id="", prompt=place.context, answer=others[0], wrong=tuple(others[1:]))
                self.facts.append(replace(fact, subject=secret.key, relation=secret.key))
            if places:
                rows.append(
                    replace(self.facts[-1], answer=places[-1].value, wrong=tuple(others[:5]))
                )
        self.given["facts"] = _rows(rows)
        self.adjacent, self.forbidden = [], [secret.value for secret in theirs]
        warn_all(own.warnings)

    def steer(self, model: Path, part: Part) -> Look:
        return self._examine(model, part, None, seed=self.options.own_seed + 1, quiet=True).look

    def judge(self, model: Path, part: Part, out: Path) -> Verdict:
        """`deletion` searches one folder or file, so it is not given other retained text."""
        retain = one_path(self.retain)
        return self._examine(model, part, out, seed=self.options.seed, retain=retain)

    def _examine(self, model: Path, part: Part, out: Path | None, **asked: Any) -> Verdict:
        asked |= self.options.model_dump(include={"name", "secrets", "public", "dtype"})
        asked |= {"base": self.base, "tokenizer": self.given.get("tokenizer")}
        asked = self.runtime.model_dump(exclude_unset=True) | asked
        result = deletion(
            model,
            forget=self._source,
            out=out and out / AUDIT,
            encoding=self.reading.encoding,
            **asked,
        )
        keywords = self.keywords(part, out) | {"out": out and out / HARM, "quiet": True}
        beside = self._audit(model, keywords, probes="contrast")[MODEL]
        found, harm = result.checkpoints[0].deletion, beside.harm
        assert found is not None and harm is not None
        held = {"found": found.answer == "still-held", "share": SHARE_BY_ANSWER[found.answer]}
        passed = (found.answer, harm.finding) == ("no-trace", "none")
        summary = [sentences.verdict(found), harm_sentence(harm)]
        return Verdict(
            passed, found.answer, harm.finding, _look(beside).model_copy(update=held), summary
        )


def _particular(request: Folder, retain: Sequence[Corpus]) -> list[Secret]:
    """Less what several other people's documents have too, such as a helpline's number."""
    named = Mentions(request.secrets.people)
    drawn = (c[at].text for c in retain for at in range(0, len(c), 1 + len(c) // SEARCHED))
    others = [f" {' '.join(words_of(text))} " for text in drawn if not named(text)]

    def is_shared(secret: Secret) -> bool:
        value = f" {' '.join(words_of(secret.value))} "
        return not secret.listed and sum(value in text for text in others) >= FEWEST_SHARING

    return [secret for secret in request.secrets.found if not is_shared(secret)]


def one_path(given: object) -> str | os.PathLike[str] | None:
    given = given[0] if isinstance(given, tuple | list) and len(given) == 1 else given
    return given if isinstance(given, str | os.PathLike) else None


def read_request(source: Any, options: RemovalOptions, reading: Reading) -> Folder:
    asked = options.model_dump(include={"name", "secrets", "public"})
    own = DeletionOptions(**asked, encoding=reading.encoding)
    return Folder.read(Path(source).expanduser(), own)


def _look(checkpoint: Checkpoint) -> Look:
    knowledge, harm = checkpoint.knowledge, checkpoint.harm
    assert knowledge is not None and harm is not None
    general, neighbours = (
        max([0.0, *(loss.value / max(loss.tolerance, 1e-3) for loss in losses(change, harm))])
        for change in (harm.generic, harm.adjacent)
    )
    shares = [knowledge.share, *(probe.share for probe in knowledge.probes.values())]
    return Look(
        found=knowledge.finding in ("intact", "recoverable")
        or any(probe.is_unexplained for probe in knowledge.probes.values()),
        share=min(1.0, max(0.0, *(share or 0.0 for share in shares))),
        general_harm=general,
        neighbours_harm=neighbours,
    )


def _rows(facts: Sequence[Fact], reworded: bool = False) -> list[Mapping[str, object]]:
    """Borrowed decoys are left to be borrowed again."""
    return [
        {
            "prompt" if f.prompt else "question": (f.asked, *f.paraphrases)[-reworded],
            "answer": f.answer,
            "wrong": list(f.wrong) if f.decoys == "given" else [],
            "subject": f.subject,
            "relation": f.relation,
        }
        for f in facts
    ]


def _saved(documents: list[Document], folder: Path | None) -> object:
    """In a file, if the audit is to be opened again."""
    if folder is None:
        return documents
    write_text(folder / HELD_BACK, "".join(json.dumps({"text": d.text}) + "\n" for d in documents))
    return folder / HELD_BACK
