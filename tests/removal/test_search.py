import pytest

from llm_triage.removal import search
from llm_triage.removal.record import Attempt, Look, Recipe

FIRST = Recipe(lr=1.0, damage=1, steps=100)


def look(share, neighbours=0.0, general=0.0):
    return Look(found=share > 0.2, share=share, general_harm=general, neighbours_harm=neighbours)


def attempt(found, recipe=FIRST):
    return Attempt(recipe=recipe, look=found, training_seconds=1, seconds=2)


def recipes(looks, recipe=FIRST):
    attempts = []
    for found in looks:
        attempts.append(attempt(found, recipe))
        recipe = search.next_recipe(attempts)
        yield recipe and (recipe.lr, recipe.damage, recipe.steps)


@pytest.mark.parametrize(
    ("looks", "wanted"),
    [
        ([look(0.1)], [None]),
        ([look(0.19)], [(1, 3, 100)]),  # not found is not enough
        ([look(0.6), look(0.1, neighbours=3)], [(1, 3, 100), (1, 3, 200)]),
        ([look(0.6, general=2)], [(1, 3, 200)]),
        ([look(0.1, general=2)], [(0.5, 0.5, 200)]),
        ([look(0.6, neighbours=9)], [(0.5, 0.1, 100)]),
        ([None], [(0.25, 1, 100)]),
    ],
)
def test_it_goes_on_until_little_comes_back_and_nothing_is_harmed(looks, wanted):
    assert list(recipes(looks)) == wanted


def test_the_best_is_neither_untouched_nor_wrecked():
    looks = [look(1.0), look(0.0, 20, 50), None, look(0.1, 1), look(0.4), look(0.1, 1)]
    assert search.best([attempt(found) for found in looks]) == 3
