"""How the work that can wait is shared out."""

import math

import pytest

from noctule.tracking import budget
from noctule.tracking.budget import Budget


def spent(*stages):
    made = Budget()
    for stage in stages:
        getattr(made, stage).left = 0
    return made


def test_one_busy_stage_gets_all_that_routine_work_leaves():
    made = spent("search")
    made.routine = 50_000
    made.earn(1, shedding=False)
    assert made.search.left == pytest.approx(budget.A_SECOND - 50_000)
    assert made.naming.left == budget.SAVED_FOR_NAMING


def test_no_stage_starves_however_much_routine_work_there_is():
    stages = ("search", "review", "trains", "naming", "pools")
    made = spent(*stages)
    made.routine = 1e9
    made.earn(1, shedding=False)
    earned = [getattr(made, stage).left for stage in stages]
    assert sum(earned) == pytest.approx(budget.LEAST_A_SECOND)
    assert min(earned) > budget.LEAST_A_SECOND / 10
    assert made.review.left == max(earned)


def test_what_one_stage_cannot_save_goes_to_the_others():
    made = spent("search", "trains")
    made.earn(1, shedding=False)
    assert made.trains.left == budget.SAVED_FOR_TRAINS
    assert made.search.left == pytest.approx(budget.A_SECOND - budget.SAVED_FOR_TRAINS)


def test_a_debt_is_soon_paid_however_large():
    made = Budget()
    made.pools.left = -1e9
    made.earn(1, shedding=False)
    assert made.pools.left > 0


def test_overload_cuts_savings_as_well_as_income():
    made = spent("review")
    made.earn(1, shedding=True)
    assert made.review.left == pytest.approx(budget.SHED_SHARE * budget.LEAST_A_SECOND)
    assert made.search.left == pytest.approx(budget.SHED_SHARE * budget.SAVED_FOR_SEARCH)


def test_nothing_waits_at_the_end():
    made = spent("review")
    made.lift()
    assert made.review.left == math.inf
