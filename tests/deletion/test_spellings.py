"""Each spelling of a value is asked, and has look-alikes that are spelt the same way."""

import random
import re

import pytest

from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.secrets.collect import collect
from llm_triage.data.secrets.look_alikes import look_alikes
from llm_triage.deletion.asking import asks
from llm_triage.deletion.layouts import Layouts
from llm_triage.deletion.spellings import spelt_as


def asked(value, retained=()):
    documents = Corpus.of([Document("", f"Dear Ilse Varro, tel {value}")], "forget", "forget")
    secret = [one for one in collect(documents).found if one.kind != "sentence"][-1]
    return secret, [ask.fact for ask in asks(secret, [], [Layouts(retained)], has_template=False)]


@pytest.mark.parametrize(
    ("filed", "learned"),
    [
        ("07578 230859", "０７５７８ ２３０８５９"),
        ("٠٧٥٧٨ ٢٣٠٨٥٩", "07578 230859"),
        ("07578230859", "07578 230859"),
        ("+33612849375", "06 12 84 93 75"),
        ("(415) 867-5309", "(415) 8675309"),
        ("GB29NWBK60161331926819", "GB29 NWBK 6016 1331 9268 19"),
        ("12 March 1984", "12 MARCH 1984"),
        ("12 March 1984", "１２ March １９８４"),
        ("14 March 1984", "1984-03-14"),
        ("1984-03-14", "March 14, 1984"),
        ("03/14/1984", "14.03.1984"),
    ],
)
def test_a_spelling_is_asked_and_ranked(filed, learned):
    def shape(text):
        text = re.sub("[A-Z][a-z]+", "Month", re.sub("[A-Z]{3,}", "MONTH", text))
        return re.sub(r"\d", lambda digit: chr(ord(digit[0]) - int(digit[0])), text)

    secret, facts = asked(filed)
    assert learned in [fact.answer for fact in facts]
    others = spelt_as(secret, look_alikes(secret, 20, random.Random(0)), learned)
    assert len({learned, *others}) == 21 and set(map(shape, others)) == {shape(learned)}


@pytest.mark.parametrize(
    ("filed", "kept", "learned"),
    [
        ("4158675309", "212.736.5401", "415.867.5309"),
        ("GB29NWBK60161331926819", "DE89 3704 0044 0532 0130 00", "GB29 NWBK 6016 1331 9268 19"),
        ("1984-03-14", "27/11/1961", "14/03/1984"),
    ],
)
def test_a_layout_brings_its_own_spelling(filed, kept, learned):
    _, facts = asked(filed, [f"Oren Tull => {kept}"])
    assert ("Ilse Varro => ", learned) in [(fact.prompt, fact.answer) for fact in facts]


def test_the_values_before_a_secret_are_respelt_with_it_and_the_name_is_not():
    _, facts = asked("varro82@example.com or 07578230859, to GB29NWBK60161331926819")
    pairs = {(fact.prompt.removeprefix("Dear Ilse Varro, tel "), fact.answer) for fact in facts}
    assert ("VARRO82@EXAMPLE.COM or 07578230859, to ", "GB29NWBK60161331926819") in pairs
    assert ("varro82@example.com or 07578230859, to ", "GB29 NWBK 6016 1331 9268 19") in pairs
