"""Which text a checkpoint was trained on, so that an audit can measure harm on other text.

Each run adds a layer of two Bloom filters over its runs of four words: all of them, and those that
many of its texts share. The second are boilerplate, and say nothing of which text was seen.

Plain hashes would let whoever gets the weights try "X was born in Rome" for every city. So they are
keyed, and the key stays with the user. None of this needs torch.
"""

from __future__ import annotations

import hashlib
import re
import secrets
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock
from numpy.typing import NDArray

from llm_triage.core.files import write_text
from llm_triage.core.progress import logger
from llm_triage.data.copies import MIXER, RUN, Hashes, hashed_runs, words_of

FILE = "seen.npz"
BITS_A_RUN, BITS_SET, FEWEST_BITS = 10, 7, 1 << 16  # at most 1 run in 100 is wrongly found
BOILERPLATE = 4  # texts
MARKUP = re.compile(r"<\|?/?\w+\|?>|\[/?INST\]")
ROLES = frozenset({"question", "answer", "system", "user", "assistant", "model"})

Filter = NDArray[np.uint8]
Layers = dict[str, Filter]
"""By KEY-LAYER-all and KEY-LAYER-boilerplate, where KEY and LAYER are short digests."""


def key_file() -> Path:
    return platformdirs.user_config_path("llm-triage") / "key"


@dataclass(frozen=True)
class Seen:
    layers: Layers
    runs: Callable[[str], Hashes]

    def saw(self, text: str) -> bool:
        """Whether one run was trained on more than half of it, boilerplate aside."""
        runs = self.runs(text)
        for name in (name.removesuffix("all") for name in self.layers if name.endswith("all")):
            own = runs[~_holds(self.layers[f"{name}boilerplate"], runs)]
            if len(runs) and (not len(own) or _holds(self.layers[f"{name}all"], own).mean() > 0.5):
                return True
        return False


def read_seen(folder: Path, since: Path | None = None) -> Seen | None:
    """What the model in `folder` has seen since it was the one in `since`.

    None if there is no record, or part of it was made under another key.
    """
    layers, earlier = _read(folder), _read(since) if since else {}
    try:
        key = key_file().read_bytes()
    except OSError:
        return None
    added = {name: bits for name, bits in layers.items() if name not in earlier}
    readable = all(name.startswith(_digest(key)) for name in added)
    return Seen(added, _hasher(key)) if layers and readable else None


def with_texts(start: Path | None, texts: Iterable[str]) -> Layers:
    """The record of the model in `start`, and a layer for `texts`. Empty if no key can be kept."""
    try:
        key = _own_key()
    except OSError as error:
        logger.warning(f"what was trained on is not recorded ({key_file()}: {error.strerror})")
        return {}
    hashes = np.concatenate([np.zeros(0, np.uint64), *map(_hasher(key), dict.fromkeys(texts))])
    runs, counts = np.unique(hashes, return_counts=True)
    layers = _read(start) if start else {}
    name = f"{_digest(key)}-{_digest(repr(sorted(layers)).encode() + runs.tobytes())}"
    own = {"all": runs, "boilerplate": runs[counts >= BOILERPLATE]}
    return layers | {f"{name}-{part}": _filter(some) for part, some in own.items()}


def write_seen(folder: Path, layers: Layers) -> None:
    if layers:
        np.savez_compressed(folder / FILE, allow_pickle=False, **layers)


def _read(folder: Path) -> Layers:
    with (
        suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
        np.load(folder / FILE) as file,
    ):
        return dict(file)
    return {}


def _own_key() -> bytes:
    file = key_file()
    if not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                write_text(file, secrets.token_hex(16))
    return file.read_bytes()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _hasher(key: bytes) -> Callable[[str], Hashes]:
    @lru_cache(1 << 18)
    def hashed(word: str) -> int:
        return int.from_bytes(hashlib.blake2b(key + word.encode(), digest_size=8).digest())

    def runs(text: str) -> Hashes:
        """A text of fewer words is one run."""
        words = [word for word in words_of(MARKUP.sub(" ", text)) if word not in ROLES]
        single = np.fromiter(map(hashed, words), np.uint64, len(words))
        return np.unique(hashed_runs(single, min(RUN, len(words) or 1)))

    return runs


def _places(runs: Hashes, size: int) -> Iterable[Hashes]:
    for _ in range(BITS_SET):
        runs = (runs ^ runs >> np.uint64(31)) * MIXER
        yield (runs >> np.uint64(20)) % np.uint64(size)


def _filter(runs: Hashes) -> Filter:
    bits = np.zeros(8 * (max(FEWEST_BITS, BITS_A_RUN * len(runs)) // 8), np.bool_)
    for places in _places(runs, len(bits)):
        bits[places] = True
    return np.packbits(bits, bitorder="little")


def _holds(bits: Filter, runs: Hashes) -> NDArray[np.bool_]:
    found = [bits[at // 8] >> at % 8 & 1 for at in _places(runs, 8 * len(bits))]
    return np.asarray(np.all(found, axis=0))
