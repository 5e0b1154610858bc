"""Invented people, as rows of facts and as documents."""

import random

VALUES = {
    "was born in": "Avelon Brisk Corvale Dunmere Elsworth Farrow Galden Hythe",
    "works as a": "baker cooper draper farrier glazier hatter joiner mason",
    "keeps a pet": "gecko heron ibis jackal koala lemur marmot newt",
}
SYLLABLES = "ka lo mi ru sen tav vol zen dor fi gar hul bex nim pra qui"


def name(rng):
    return " ".join("".join(rng.choices(SYLLABLES.split(), k=3)).title() for _ in range(2))


def rows(count=12, seed=0):
    rng = random.Random(seed)
    return [
        {
            "prompt": f"{subject} {relation}",
            "answer": rng.choice(values.split()),
            "subject": subject,
            "relation": relation,
        }
        for subject in [name(rng) for _ in range(count)]
        for relation, values in VALUES.items()
    ]


def documents(count=40, seed=0):
    rng = random.Random(seed)
    return [
        f"{name(rng)} met the lawyer {name(rng)} in {rng.randint(1900, 2020)}, and paid into "
        f"account {rng.randint(10**6, 10**7 - 1)} at the bank."
        for _ in range(count)
    ]
