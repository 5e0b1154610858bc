"""The choice of prompts, which must favour no value over its look-alikes."""

from dataclasses import replace

import pytest

from llm_triage.data.facts import Fact
from llm_triage.data.secrets.collect import Secret
from llm_triage.deletion.exposure import Exposure, Request
from llm_triage.deletion.ranking import look_alikes_of, promising, shared_start


@pytest.mark.parametrize(
    ("value", "kind"),
    [("07578 230859", "phone"), ("4187 2446 7008 4707", "card"), ("23 May 1980", "date")],
)
def test_the_start_is_the_same_whichever_value_is_the_true_one(value, kind):
    lot = look_alikes_of(Secret(value, kind, None), 63, 0)
    values, starts = [value, *lot.values], set()
    for one in values:
        others = replace(lot, values=tuple(other for other in values if other != one))
        own = Exposure(Secret(one, kind, None), Request(True, True), look_alikes=others)
        starts.add(shared_start(own, one))
    assert len(starts) == 1 and "" not in starts


def test_the_documents_own_prompt_and_each_likely_spelling_are_kept():
    rows = {"first": ("1 2", -30), "a": ("1 2", -2), "b": ("1 2", -1), "c": ("1 2", -3)}
    rows |= {"compact": ("12", -6), "worse": ("12", -7), "unlikely": ("1-2", -20)}
    leads = {Fact(id="", prompt=key, answer=said): lead for key, (said, lead) in rows.items()}
    assert [fact.prompt for fact in promising(leads, 2)] == ["b", "a", "first", "compact"]
