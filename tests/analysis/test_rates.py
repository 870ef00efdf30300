import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from study.analysis.comparisons import apply_holm_correction, compare_rates
from study.analysis.options import Options
from study.analysis.rates import Rate
from study.analysis.summary import Analysis
from tests.analysis.tables import make_rows, make_table


def make_rate(chosen_counts, **options):
    return Rate(make_table(make_rows(chosen_counts, **options)))


def test_rate_of_zero_has_positive_upper_bound():
    assert make_rate([0] * 6).compute_interval() == pytest.approx((0, 0.02155), abs=1e-5)


def test_one_rater_or_one_photo_gives_no_interval():
    assert (
        make_rate([20]).compute_interval()
        is make_rate([0, 1, 1], trial_count=1).compute_interval()
        is None
    )


def test_rater_disagreement_reduces_effective_size():
    # With all spread between raters, the variance is that of the mean of their four rates.
    rate = make_rate([0, 0, 50, 50])
    assert rate.variance == pytest.approx(np.var([0, 0, 1, 1], ddof=1) / 4)
    assert rate.df == 3


def test_filtering_never_increases_effective_size():
    analysis = Analysis(make_table(make_rows([5, 5, 5, 5, 5, 25])), Options())
    assert analysis.rates["A"].rate == 0.1
    assert analysis.rates["A"].effective_size == analysis.unfiltered_rates["A"].effective_size < 100


@pytest.mark.parametrize(
    ("chosen_counts", "verdict"),
    [
        ([25] * 30, "indistinguishable"),
        ([15, 35, 25], "inconclusive"),
        ([5] * 6, "distinguishable"),
        ([45] * 6, "preferred"),
    ],
)
def test_verdict_depends_on_interval_position_and_width(chosen_counts, verdict):
    assert make_rate(chosen_counts).decide_verdict(margin=10) == verdict


def test_shared_raters_approximate_paired_t_test():
    a = [5, 15, 25, 35, 45, 10, 40, 30]
    b = [12, 10, 40, 30, 50, 25, 35, 45]
    analysis = Analysis(make_table(make_rows(a) + make_rows(b, setting="B")), Options(rule="none"))
    (comparison,) = analysis.comparisons
    assert comparison.difference == pytest.approx((sum(a) - sum(b)) / 400)
    assert comparison.se == pytest.approx(stats.sem(np.subtract(a, b) / 50), rel=0.35)
    assert comparison.se < 0.6 * np.hypot(stats.sem(a), stats.sem(b)) / 50
    assert comparison.df == 7


def test_difference_of_zero_rates_has_positive_standard_error():
    table = make_table(make_rows([0] * 6) + make_rows([0] * 6, setting="B", first_rater=6))
    (comparison,) = Analysis(table, Options()).comparisons
    assert (comparison.p, comparison.se) == (1, pytest.approx(np.sqrt(2 * 301 / 302**3)))


def test_baseline_limits_comparisons():
    rows = [row for name in "ABCD" for row in make_rows([10, 20, 30], setting=name)]
    rates = Analysis(make_table(rows), Options()).rates
    assert len(compare_rates(rates)) == 6
    assert [(row.setting, row.against) for row in compare_rates(rates, "B")] == [
        ("A", "B"),
        ("C", "B"),
        ("D", "B"),
    ]


def test_holm_correction_matches_reference_values():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@given(st.integers(0, 10**6), st.sampled_from(["two-sd", "upper", "within-setting"]))
def test_analysis_is_invariant_to_row_order_and_names(seed, rule):
    rng = np.random.default_rng(seed)
    rows = [
        (
            f"r{rater}",
            f"s{rater % 3 if rule == 'within-setting' else rng.integers(3)}",
            f"i{image}",
            int(rng.random() < probability),
        )
        for rater, probability in enumerate(rng.beta(1, 2, rng.integers(3, 30)))
        for image in rng.permutation(25)[: rng.integers(5, 25)]
    ]
    names = sorted({name for row in rows for name in row[:3]})
    alias = dict(zip(names, map(str, rng.permutation(len(names))), strict=True))
    renamed = [
        (*map(alias.get, rows[index][:3]), rows[index][3]) for index in rng.permutation(len(rows))
    ]
    before = Analysis(make_table(rows), Options(rule, threshold=1.5))
    after = Analysis(make_table(renamed), Options(rule, threshold=1.5))

    for name in before.table.setting_names:
        expected = before.summarise_setting(name)
        actual = after.summarise_setting(alias[name])
        assert actual.pop("unfiltered") == pytest.approx(expected.pop("unfiltered"))
        assert actual == pytest.approx(expected)
    raters = {row["rater"]: row for row in after.summarise_raters()}
    for row in before.summarise_raters():
        assert row | {"rater": alias[row["rater"]]} == pytest.approx(raters[alias[row["rater"]]])
    assert sorted(row.p_holm for row in before.comparisons) == pytest.approx(
        sorted(row.p_holm for row in after.comparisons)
    )
