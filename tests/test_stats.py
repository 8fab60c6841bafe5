import random
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tribranch.runs.stats import interval, pass_at_k


@given(st.lists(st.booleans(), max_size=9), st.integers(1, 10))
def test_pass_at_k_agrees_with_enumeration(attempts, k):
    draws = [any(draw) for draw in combinations(attempts, k)]
    assert pass_at_k(len(attempts), sum(attempts), k) == (pytest.approx(fmean(draws)) if draws else None)


@pytest.mark.parametrize("tasks", [1, 3, 10, 50])
@pytest.mark.parametrize("attempts", [1, 8])
@pytest.mark.parametrize(("a", "b"), [(0.1, 0.1), (0.3, 3), (0.2, 9), (5, 5), (2, 0.2)])
def test_intervals_cover_the_true_mean(tasks, attempts, a, b):
    """Each task has a difficulty of its own, drawn from a beta distribution."""
    dice, covered, widths = random.Random(1), 0, []
    for _ in range(400):
        chances = [dice.betavariate(a, b) for _ in range(tasks)]
        low, high = interval([fmean(dice.random() < chance for _ in range(attempts)) for chance in chances])
        covered += low <= a / (a + b) <= high
        widths.append(high - low)
    assert covered / 400 >= 0.92
    assert fmean(widths) < 2 / tasks**0.5
