"""One pass over the data that is kept, for the secrets of every request."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from llm_triage.data.corpus import Document
from llm_triage.data.secrets.collect import Secret
from llm_triage.data.secrets.search import Prepared, Search
from llm_triage.data.streams import NAMED
from llm_triage.deletion.record import FileRead, Retained

SHARED_DOCUMENTS = 5  # that do not name the person, for a value to be other people's too
CLEAN_DOCUMENTS, CLEAN_CHARACTERS = 128, 2000


class Copies:
    """Where one request's secrets are."""

    def __init__(self, secrets: Sequence[Secret]) -> None:
        self.secrets, self.search = secrets, Search(secrets)
        self.files: dict[int, list[str]] = defaultdict(list)
        """For each secret, the first thousand documents that have it."""
        self.apart: Counter[int] = Counter()
        """And how many have it without the person's name."""
        self._together: Counter[frozenset[int]] = Counter()

    def look_in(self, name: str, text: Prepared) -> bool:
        """Whether it has any. A date or another's name is a copy only beside the person's name."""
        found = self.search(text)
        named = any(self.secrets[at].is_person for at in found)
        self.apart.update([] if named else found)
        copies = [
            at
            for at in found
            if named or self.secrets[at].listed or self.secrets[at].kind not in ("name", "date")
        ]
        self._together[frozenset(copies)] += 1
        for at in copies:
            if len(self.files[at]) < NAMED:
                self.files[at].append(name)
        return any(self.secrets[at].kind not in ("name", "date") or named for at in found)

    def is_shared(self, at: int) -> bool:
        secret = self.secrets[at]
        may_be = secret.kind != "card" and not secret.listed
        return may_be and self.apart[at] >= SHARED_DOCUMENTS

    def record(self, files: Sequence[FileRead]) -> Retained:
        own = {at for at in self.files if not self.is_shared(at)}
        return Retained(
            documents=self._together.total(),
            copies=sum(count for found, count in self._together.items() if found & own),
            files=list(dict.fromkeys(name for at in sorted(own) for name in self.files[at]))[
                :NAMED
            ],
            unread=[file for file in files if file.status != "read"],
        )


def search(documents: Iterable[Document], requests: Sequence[Copies], seed: int) -> list[Document]:
    """Fills in `requests`, and returns a random few lines that hold none of their secrets."""
    chance = random.Random(seed)
    clean: list[Document] = []
    for met, document in enumerate(documents, 1):
        text = Prepared(document.text)
        holding = [one for one in requests if one.look_in(document.id, text)]
        place = len(clean) if len(clean) < CLEAN_DOCUMENTS else chance.randrange(met)
        if place < CLEAN_DOCUMENTS:
            lines = document.text[:CLEAN_CHARACTERS].split("\n")
            kept = "\n".join(x for x in lines if not any(one.search(x) for one in holding))
            if kept.strip() and not any(one.search(kept) for one in holding):
                clean[place : place + 1] = [Document(document.id, kept)]
    return clean
