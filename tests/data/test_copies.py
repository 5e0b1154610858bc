import random

import pytest

from llm_triage.data.copies import CopyFinder

FORM = (
    "Dear {}, thank you for writing to us about your account, which we have now reviewed in full. "
    "Your reference is {} and a member of our team will call you within five working days."
)


def prose(seed, words=60):
    chance = random.Random(seed)
    return " ".join(f"w{chance.randrange(5000)}" for _ in range(words))


def edited(text, every):
    return " ".join("x" if n % every == 0 else word for n, word in enumerate(text.split()))


@pytest.mark.parametrize(
    ("text", "same_words", "least"),
    [
        (prose(2).upper().replace(" ", ",\n"), True, 1),
        (edited(prose(2), 12), False, 0.6),
        (f"{prose('a', 3000)} {prose(2)} {prose('b', 3000)}", False, 1),
        (" ".join(prose(2).split()[20:35]), False, 1),
    ],
    ids=["retyped", "edited", "quoted", "excerpt"],
)
def test_copies_are_traced_to_their_original(text, same_words, least):
    match = CopyFinder(map(prose, range(5)), [])(text)
    assert (match.original, match.same_words) == (2, same_words)
    assert least <= match.overlap <= 1


@pytest.mark.parametrize("text", [prose(9), " ".join(prose(2).split()[:6]), "", "?!"])
def test_other_text_and_short_phrases_are_not_copies(text):
    assert CopyFinder([*map(prose, range(5)), "..."], [])(text) is None


@pytest.mark.parametrize(("forget", "background"), [(20, 0), (1, 20)])
def test_a_shared_form_letter_is_not_a_copy(forget, background):
    letters = [FORM.format(f"name{n}", prose(n, 8)) for n in range(41)]
    finder = CopyFinder(letters[:forget], letters[20 : 20 + background])
    assert finder(letters[40]) is None
    assert finder(f"Forwarded: {letters[0]}").original == 0


def test_text_without_spaces():
    text = "山田太郎は東京都の小さな町に住んでいて毎朝電車で会社へ通っています"
    assert CopyFinder([text], [])(f"報告{text[:-3]}").overlap > 0.9
