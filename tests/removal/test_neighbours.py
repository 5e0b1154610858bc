import people

from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.facts import read_facts
from llm_triage.removal.neighbours import Neighbours
from llm_triage.removal.options import RemovalOptions

FACTS = read_facts(people.rows(24)).facts


def split(facts, texts, **options):
    corpus = Corpus.of((Document(str(at), text) for at, text in enumerate(texts)), "r", "adjacent")
    return Neighbours.split(facts, [corpus], ["Zorb Quill"], RemovalOptions(**options))


def test_facts_are_held_back_by_subject_and_so_is_the_text_that_states_them():
    stated = [f"We know that {fact.prompt.upper()}  {fact.answer}." for fact in FACTS]
    reworded = [f"{fact.answer}: {fact.subject}" for fact in FACTS]
    made = split(FACTS, [*stated, *reworded, "It was zorb-quill who came."])
    subjects = [{fact.subject for fact in part.facts} for part in vars(made).values()]
    assert list(map(len, subjects)) == [6, 6, 12] and len(set().union(*subjects)) == 24
    own = [text for text, fact in zip(stated, FACTS, strict=True) if fact in made.trained.facts]
    assert {document.text for document in made.trained.documents} == {*own, *reworded}
    assert made.caveat()[0].startswith("12 of the 12 held-back neighbours are named")
    assert not split(FACTS, stated).caveat()


def test_without_facts_some_documents_are_held_back():
    texts = people.documents(100)
    assert [len(part) for part in vars(split([], texts)).values()] == [85, 5, 10]
    assert [len(part) for part in vars(split([], texts, held_back=0)).values()] == [100, 0, 0]
