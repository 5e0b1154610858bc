import json
from collections import Counter

import pytest
import tiny
from scipy.stats import chisquare
from tokenizers import normalizers

from llm_triage import InputError
from llm_triage.core.settings import Protocol
from llm_triage.data import sampling
from llm_triage.data.checks import mixups
from llm_triage.data.encoding import Encoder
from llm_triage.data.sampling import draw

TOKENIZER = tiny.tokenizer()


def drawn(corpus, length=64, tokenizer=TOKENIZER, **options):
    protocol = Protocol(**options)
    return draw(corpus, Encoder(tokenizer, protocol, length), protocol)


def every_window(corpus, length, tokenizer=TOKENIZER):
    encoder = Encoder(tokenizer, Protocol(), length)
    return [sample for document in corpus for sample in encoder.samples(document)]


def test_case_01_seven_texts_are_each_used_once(read):
    texts = tiny.texts(count=7)
    for samples in (7, 200):
        result = drawn(read(texts), samples=samples)
        assert result.whole
        assert [[sample.text for sample in subset] for subset in result.subsets] == [texts]
    result = drawn(read(texts), samples=6)
    assert not result.whole
    assert [len({sample.document for sample in subset}) for subset in result.subsets] == [6] * 3


def test_the_draw_is_uniform_over_windows_not_documents_or_bytes(read):
    # "</s>" is one token of four bytes, so most of the second document's slots are empty.
    sparse = "".join(f"{'</s>' * 7}{n}" for n in range(4))
    corpus = read([" ".join(map(str, range(100, 124))), sparse, "one a", "two b", "three c"])
    windows = every_window(corpus, 9)
    subsets = drawn(corpus, 9, samples=3, subsets=1500).subsets
    for picks in ([s[0] for s in subsets], [sample for s in subsets for sample in s]):
        counts = Counter(picks)
        assert set(counts) == set(windows)
        assert chisquare(list(counts.values())).pvalue > 0.01
    assert all(len(set(subset)) == 3 for subset in subsets)


def test_text_that_the_tokenizer_lengthens_loses_no_window(read):
    tokenizer = tiny.tokenizer()
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("x", "abcdefghijklmnopqrstuvwxyz")
    corpus = read(["x x", "one a"])
    subsets = drawn(corpus, 9, tokenizer, samples=4, subsets=30).subsets
    assert {sample for s in subsets for sample in s} == set(every_window(corpus, 9, tokenizer))


@pytest.mark.parametrize("way", ["spread", "leading"])
def test_a_subset_depends_on_content_seed_and_number_alone(way, read, write, monkeypatch):
    texts = tiny.texts(count=60)
    options = {"length": 16, "samples": 9, "sampling": way}
    three = drawn(read(texts), **options).subsets
    assert three[0] != three[1]
    assert drawn(read(texts), subsets=5, **options).subsets[:3] == three
    assert drawn(read(texts), seed=1, **options).subsets[0] not in three
    for path in (write("a.txt", "\n".join(texts)), write("b.json", json.dumps(texts))):
        assert drawn(read(path, role="generic"), **options).subsets == three
    for name in ("BATCH_SLOTS", "BATCH_BYTES", "KEPT_TOKENS"):
        monkeypatch.setattr(sampling, name, 1)
    assert drawn(read(texts), **options).subsets == three


def test_leading_reads_one_book_and_spread_all(read):
    books = read([" ".join(tiny.texts(count=40, seed=seed)) for seed in range(3)])
    leading = drawn(books, 16, samples=30, sampling="leading").subsets[0]
    assert leading == every_window([books[int(leading[0].document)]], 16)[:30]
    assert len({sample.document for sample in drawn(books, 16, samples=30).subsets[0]}) == 3


def test_little_of_a_large_corpus_is_tokenised(read, monkeypatch):
    seen, tokens = [], Encoder.tokens
    monkeypatch.setattr(
        Encoder, "tokens", lambda self, docs: seen.extend(docs) or tokens(self, docs)
    )
    drawn(read(tiny.texts(count=5000)), samples=20)
    assert 60 <= len(seen) <= 200


def test_samples_with_nothing_to_score_are_dropped_and_counted(read):
    bare = tiny.tokenizer(bos=False)
    result = drawn(read(["a", "b c", "d", "e f"]), tokenizer=bare, samples=2)
    assert (result.whole, result.dropped, len(result.subsets[0])) == (True, 2, 2)
    with pytest.raises(InputError, match="no document has a token"):
        drawn(read([{"text": "a"}]), tokenizer=bare)


@pytest.fixture
def notices(read):
    def of(samples=5, score="all", **sources):
        corpora = [read(source, role) for role, source in (tiny.corpora() | sources).items()]
        draws = [drawn(corpus, samples=samples) for corpus in corpora]
        return {n.code: n for n in mixups(corpora, draws, Protocol(samples=samples, score=score))}

    return of


def test_mixups(notices, write):
    forget = tiny.texts()
    assert not notices()
    assert list(notices(adjacent=write("b.txt", "\n".join(forget)))) == ["same-corpus"]
    overlap = notices(adjacent=tiny.texts("adjacent") + forget[3:5])["overlap"]
    assert overlap.message.startswith("2 of the texts")
    assert overlap.subjects[2:] == ["document 3", "document 4"]
    assert list(notices(forget=write("retain90.txt", "\n".join(forget)))) == ["role-name"]
    assert list(notices(forget=forget * 3)) == ["repeated-texts"]
    assert list(notices(forget=write("a.txt", "\n".join("abcdefg")))) == ["short-texts"]
    assert list(notices(score="answer")) == ["no-dialogues"]


def test_the_advised_sample_count_mends_unequal_subsets(notices, read):
    small = tiny.texts(count=7)
    assert "--samples 3 " in notices(samples=10, forget=small)["unequal-samples"].message
    assert not notices(samples=3, forget=small)
    assert not drawn(read(small), samples=3).whole
