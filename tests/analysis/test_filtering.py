import numpy as np
import pytest

from study.analysis.options import Options
from study.analysis.planning import Assumptions, build_plan
from study.analysis.rater_model import Design, add_sharp_raters, simulate_choices
from study.analysis.summary import Analysis
from tests.analysis.tables import make_rows, make_table

# Without the two sharp raters, the rate is 50%.
SHARP_MINORITY = [25] * 18 + [0] * 2


def analyse_rows(rows, rule="two-sd", successful=None, success_known=None):
    return Analysis(make_table(rows), Options(rule), successful, success_known)


def test_interval_contains_filtered_and_unfiltered_intervals():
    analysis = Analysis(make_table(make_rows(SHARP_MINORITY)), Options(), np.arange(1000) > 0)
    row = analysis.summarise_setting("A")
    assert (row["rate"], row["unfiltered"]["rate"]) == (0.5, 0.45)
    assert row["low"] == row["unfiltered"]["low"]
    assert row["high"] > row["unfiltered"]["high"] + 0.04
    assert row["successful"]["low"] == pytest.approx(row["low"], abs=0.003)
    assert row["verdict"] == "inconclusive"


def test_comparison_takes_wider_interval_and_larger_p_value():
    rows = make_rows(SHARP_MINORITY) + make_rows([20] * 20, setting="B", first_rater=20)
    (filtered,) = analyse_rows(rows, "two-sd").comparisons
    (unfiltered,) = analyse_rows(rows, "none").comparisons
    assert (filtered.difference, unfiltered.difference) == pytest.approx((0.1, 0.05))
    assert filtered.low == unfiltered.low < 0
    assert filtered.high > unfiltered.high
    assert filtered.p == filtered.p_holm == unfiltered.p > 0.05


def test_sharp_minority_rarely_yields_indistinguishable():
    rng = np.random.default_rng(0)
    layout = Design(1, 100, 20, 50, is_mixed=False).build_layout(rng)
    tables = (
        add_sharp_raters(simulate_choices(layout, np.array([0.5]), 0.28, rng), 6, 0.03, rng)
        for _ in range(100)
    )
    verdicts = [
        Analysis(table, Options()).summarise_setting("s000000")["verdict"] for table in tables
    ]
    assert verdicts.count("indistinguishable") <= 15


def test_planner_includes_outlier_rule():
    design = Design(2, 100, 10, 50, is_mixed=False)
    filtered = build_plan(design, Assumptions(options=Options("two-sd")))
    unfiltered = build_plan(design, Assumptions(options=Options("none")))
    assert filtered.width > 1.03 * unfiltered.width


@pytest.mark.parametrize(
    ("chosen_count", "successful_photo_count", "expected"),
    [
        (25, 50, "indistinguishable"),
        (25, 45, "indistinguishable"),
        (45, 25, "preferred"),
        (25, 24, "attack failed"),
        (25, 0, "attack failed"),
        (45, 0, "attack failed"),
        (5, 0, "distinguishable"),
    ],
)
def test_failed_attack_gets_no_favourable_verdict(chosen_count, successful_photo_count, expected):
    successful = np.tile(np.arange(50) < successful_photo_count, 30)
    analysis = Analysis(make_table(make_rows([chosen_count] * 30)), Options(), successful)
    assert analysis.summarise_setting("A")["verdict"] == expected


def test_favourable_verdict_requires_support_of_successful_attacks():
    # Successful attacks are picked in 40% of trials, and the 40% that failed in 60%.
    rows = [
        (f"r{rater}", "A", f"i{image}", int((rater + image) % 5 < (2 if image < 120 else 3)))
        for rater in range(30)
        for image in range(200)
    ]
    assert analyse_rows(rows).summarise_setting("A")["verdict"] == "indistinguishable"
    successful = np.tile(np.arange(200) < 120, 30)
    assert (
        analyse_rows(rows, successful=successful).summarise_setting("A")["verdict"]
        == "inconclusive"
    )


def test_unknown_success_is_not_failure():
    rows = make_rows([25] * 30) + make_rows([25] * 30, setting="B")
    is_first_setting = np.arange(3000) < 1500
    analysis = analyse_rows(rows, successful=is_first_setting, success_known=is_first_setting)
    assert analysis.summarise_setting("B")["verdict"] == "indistinguishable"
