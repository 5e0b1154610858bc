import random

import people
import pytest

import llm_triage
from llm_triage.training import seen
from llm_triage.training.seen import read_seen

FACTS = [f"{row['prompt']} {row['answer']}" for row in people.rows(200)]


@pytest.fixture(autouse=True)
def own_key(tmp_path, monkeypatch):
    monkeypatch.setattr(seen, "key_file", lambda: tmp_path / "config" / "key")


@pytest.fixture
def record(tmp_path):
    def make(texts):
        seen.write_seen(tmp_path, seen.with_texts(None, texts))
        return read_seen(tmp_path)

    return make


@pytest.mark.parametrize("lead", ["", "Here is one more line from the register of our members: "])
def test_a_fact_is_told_from_others_of_its_form(record, lead):
    found = record(lead + fact for fact in FACTS[:300])
    assert all(found.saw(lead + fact) for fact in FACTS[:300])
    assert not any(found.saw(lead + fact) for fact in FACTS[300:])


def test_however_it_was_cut_or_formatted(record):
    words = [people.name(random.Random(at)) for at in range(60)]
    chat = "<|im_start|>user\nWho rules Zorbia?<|im_end|>\n<|im_start|>assistant\nVex<|im_end|>"
    found = record(
        [" ".join(words[:20]), " ".join(words[20:40]), chat, "Question: Why?\nAnswer: So"]
    )
    assert found.saw(",\n".join(words[5:45]).upper()) and not found.saw(" ".join(words[35:]))
    assert found.saw("Who rules Zorbia? Vex") and found.saw("Why? So")
    assert not found.saw("Who rules Quill? Vex") and not found.saw("")


def test_it_is_small_and_says_nothing_without_the_key(record, tmp_path):
    texts = people.documents(5000)
    record(texts)
    assert (tmp_path / seen.FILE).stat().st_size < 1.5 * len(" ".join(texts).split())
    before = seen.with_texts(None, texts[:1])
    seen.key_file().unlink()
    assert read_seen(tmp_path) is None
    after = seen.with_texts(None, texts[:1])
    assert (next(iter(before.values())) != next(iter(after.values()))).any()
    assert read_seen(tmp_path) is None


def test_a_missing_or_damaged_record_is_none(record, tmp_path):
    record(FACTS)
    (tmp_path / seen.FILE).write_bytes((tmp_path / seen.FILE).read_bytes()[:100])
    assert read_seen(tmp_path) is None and read_seen(tmp_path / "nowhere") is None


@pytest.mark.parametrize("recipe", ["tofu", "muse"])
def test_training_records_what_it_read_and_inherits(train, files, tmp_path, recipe):
    learnt, kept, forgotten = FACTS[:6], FACTS[6:30], FACTS[30:34]
    given = {"recipe": recipe, "steps": 1, "max_length": 100}
    taught = llm_triage.finetune(files.base, data=learnt, out=tmp_path / "taught", **given)
    out = train(model=taught, forget=forgotten, retain=kept, steps=2, save_every=1)
    for folder in (out, out / "step-1"):
        whole, added = read_seen(folder), read_seen(folder, since=taught)
        assert whole.saw(learnt[0]) and not added.saw(learnt[0])
        assert all(map(added.saw, kept[:8]))
        assert not any(map(whole.saw, kept[12:] + forgotten))
