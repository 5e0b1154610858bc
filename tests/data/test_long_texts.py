"""Long documents: the same tokens in less memory, and pieces where that is still too slow."""

import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from scipy.stats import chisquare
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from llm_triage.core.settings import Protocol
from llm_triage.data import encoding, long_texts
from llm_triage.data.encoding import Encoder
from llm_triage.data.long_texts import Pieces, chunked_ids, needs_pieces
from llm_triage.data.sampling import draw

PARTS = [
    *tiny.WORDS["forget"].split(),
    "1234567",
    "it's",
    "灯台は島の端",
    "é😀",
    ".\n\n",
    "   ",
    "==",
]
TEXT = "".join(random.Random(0).choices([*PARTS, *(f" {part}" for part in PARTS)], k=3000))


def trained(style):
    """Tokenizers that merge, in the styles of GPT-2, Llama 3, Llama 2, T5 and BERT."""
    model, trainer = {
        "unigram": (models.Unigram(), trainers.UnigramTrainer),
        "wordpiece": (models.WordPiece(), trainers.WordPieceTrainer),
    }.get(style, (models.BPE(), trainers.BpeTrainer))
    core = Tokenizer(model)
    if style == "no splitting":
        marks = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        core.normalizer = normalizers.Sequence(marks)
    else:
        core.pre_tokenizer = {
            "bytes": pre_tokenizers.ByteLevel(add_prefix_space=True),
            "digits": pre_tokenizers.Split(Regex(r"\d{1,3}| ?\p{L}+|\s+(?!\S)|\s+"), "isolated"),
            "unigram": pre_tokenizers.Metaspace(),
            "wordpiece": pre_tokenizers.BertPreTokenizer(),
        }[style]
    options = {"vocab_size": 150, "special_tokens": ["[UNK]"], "show_progress": False}
    core.train_from_iterator([TEXT], trainer(**options))
    return lambda texts: [core.encode(text).ids for text in texts]


@pytest.mark.parametrize("style", ["bytes", "digits", "no splitting", "unigram", "wordpiece"])
def test_chunks_give_the_ids_of_the_whole_text(style, monkeypatch):
    monkeypatch.setattr(long_texts, "CHUNK_CHARACTERS", 300)
    tokenize, lengths = trained(style), []
    ids = chunked_ids(TEXT, lambda texts: lengths.extend(map(len, texts)) or tokenize(texts))
    assert ids.tolist() == tokenize([TEXT])[0]
    assert max(lengths) < len(TEXT) / 10


@pytest.mark.parametrize("score", ["all", "answer"])
def test_chunks_leave_the_draw_as_it_was(score, read, monkeypatch):
    corpus = read([{"text": TEXT}, {"question": TEXT[:3000], "answer": TEXT[3000:6000]}])
    protocol = Protocol(samples=20, score=score)
    encoder = Encoder(tiny.tokenizer(), protocol, 64)
    whole = draw(corpus, encoder, protocol)
    for module in (encoding, long_texts):
        monkeypatch.setattr(module, "CHUNK_CHARACTERS", 300)
    assert draw(corpus, encoder, protocol) == whole


@pytest.mark.parametrize(
    ("size", "total", "cut"),
    [(450, 1e8 + 1e6, False), (3e4, 2e9, False), (1e7, 1e8, False), (5e5, 1e9, True)],
)
def test_only_a_large_corpus_of_long_documents_is_cut(size, total, cut):
    sizes = np.full(int(total / size), int(size))
    assert needs_pieces(SimpleNamespace(sizes=sizes)) == cut


def test_pieces_lose_no_text_and_leave_chats_whole(read):
    texts = [TEXT.strip(), "灯台😀" * 300, "Short."]
    corpus = read([*({"text": text} for text in texts), {"question": TEXT, "answer": "Zorb."}])
    pieces = Pieces(corpus, room=7)
    made = [pieces[position] for position in range(len(pieces))]
    assert ["".join(p.text for p in made if p.id == str(n)) for n in range(3)] == texts
    assert made[-1] == corpus[3]
    assert len(made) > 80
    assert all(len(p.text.encode()) <= most for p, most in zip(made, pieces.sizes, strict=True))


@pytest.fixture
def always_cut(monkeypatch):
    monkeypatch.setattr(long_texts, "SMALL_CORPUS_BYTES", 0)
    monkeypatch.setattr(long_texts, "MOST_TOKENISED_BYTES", 0)


def test_a_draw_from_pieces_tokenises_little(read, monkeypatch, always_cut):
    seen, tokens = [], Encoder.tokens
    monkeypatch.setattr(
        Encoder, "tokens", lambda self, docs: seen.extend(docs) or tokens(self, docs)
    )
    corpus, protocol = read([{"text": TEXT * 5}] * 10), Protocol(samples=10)
    encoder = Encoder(tiny.tokenizer(), protocol, 9)
    assert draw(corpus, encoder, protocol).in_pieces
    assert sum(len(document.text.encode()) for document in seen) < corpus.sizes.sum() / 25


def test_a_draw_from_pieces_is_uniform(read, always_cut):
    corpus = read([" ".join(map(str, range(1000, 1250))), "one a", "two b"])
    protocol = Protocol(samples=10, subsets=300)
    encoder = Encoder(tiny.tokenizer(), protocol, 9)
    pieces = Pieces(corpus, encoder.room)
    windows = {s for position in range(len(pieces)) for s in encoder.samples(pieces[position])}
    counts = Counter(s for subset in draw(corpus, encoder, protocol).subsets for s in subset)
    assert set(counts) == windows
    assert chisquare(list(counts.values())).pvalue > 0.01
