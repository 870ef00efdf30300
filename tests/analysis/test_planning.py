from dataclasses import replace

import numpy as np
import pytest

from study.analysis import planning
from study.analysis.planning import Assumptions, build_plan, find_smallest_plan
from study.analysis.rater_model import Design, simulate_choices
from study.errors import StudyError

PAPER_DESIGN = Design(
    setting_count=41, photo_count=100, ratings_per_pair=3, pairs_per_participant=50, is_mixed=False
)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_layout_meets_quotas_without_repeating_photos(is_mixed):
    design = Design(5, 33, 3, 20, is_mixed)
    table = design.build_layout(np.random.default_rng(0))
    assert set(np.bincount(table.setting * 33 + table.image)) == {3}
    assert np.bincount(table.rater * 33 + table.image).max() == 1
    assert len(set(table.rater)) == design.participant_count


def test_simulated_choices_have_requested_rate():
    rng = np.random.default_rng(0)
    layout = Design(1, 2000, 20, 20, False).build_layout(rng)
    assert simulate_choices(layout, np.array([0.25]), 0.45, rng).choice.mean() == pytest.approx(
        0.25, abs=0.02
    )


def test_mixed_design_is_more_precise_at_equal_cost():
    assumptions = Assumptions(hourly_rate=60)
    single = build_plan(PAPER_DESIGN, assumptions)
    mixed = build_plan(replace(PAPER_DESIGN, is_mixed=True), assumptions)
    assert single.cost == mixed.cost == pytest.approx(246 * single.minutes)
    assert mixed.width < 0.6 * single.width
    assert single.equivalence_chance < 0.15 < 0.6 < mixed.equivalence_chance


@pytest.mark.slow
def test_smallest_plan_has_minimum_sufficient_ratings():
    smallest = find_smallest_plan(PAPER_DESIGN, Assumptions(), width=0.2)
    smaller_design = replace(PAPER_DESIGN, ratings_per_pair=smallest.design.ratings_per_pair - 1)
    assert smallest.width <= 0.2 < build_plan(smaller_design, Assumptions()).width


def test_find_smallest_plan_returns_none_for_unreachable_width(monkeypatch):
    monkeypatch.setattr(planning, "MAX_JUDGEMENTS_PER_SETTING", 30)
    design = replace(PAPER_DESIGN, setting_count=10, photo_count=10)
    assert find_smallest_plan(design, Assumptions(), width=0.01) is None


def test_build_plan_rejects_oversized_design():
    with pytest.raises(StudyError, match="takes up to"):
        build_plan(replace(PAPER_DESIGN, ratings_per_pair=1000), Assumptions())
