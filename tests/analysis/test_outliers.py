import numpy as np
import pytest

from study.analysis.outliers import detect_outlier_raters
from study.errors import StudyError
from tests.analysis.tables import make_rows, make_table


def detect_outliers(rows, rule="two-sd", threshold=2):
    return detect_outlier_raters(make_table(rows), rule, threshold)


@pytest.mark.parametrize(
    ("chosen_counts", "z", "removed_by"),
    [
        ([5, 5, 5, 5, 5, 25], 2.236, {"two-sd", "upper", "within-setting"}),
        ([5, 5, 5, 5, 45], 2.000, set()),
        ([25, 24, 26, 25, 25, 2], -2.233, {"two-sd", "within-setting"}),
        ([10, 11, 9, 10, 10, 13], 0.844, set()),
    ],
)
def test_scores_match_reference_values(chosen_counts, z, removed_by):
    assert detect_outliers(make_rows(chosen_counts)).z[-1] == pytest.approx(z, abs=5e-4)
    for rule in ("two-sd", "upper", "within-setting", "none"):
        removed = detect_outliers(make_rows(chosen_counts), rule).removed
        assert not removed[:-1].any()
        assert removed[-1] == (rule in removed_by)


def test_higher_threshold_keeps_outlier():
    assert not detect_outliers(make_rows([5, 5, 5, 5, 5, 25]), threshold=2.5).removed.any()


def test_rater_with_few_trials_or_peers_is_not_scored():
    rows = (
        make_rows([5] * 6)
        + make_rows([9], trial_count=9, first_rater=6)
        + make_rows([0, 50], setting="B", first_rater=7)
    )
    outliers = detect_outliers(rows)
    assert np.isnan(outliers.z).tolist() == [False] * 6 + [True] * 3
    assert not outliers.removed.any()


@pytest.mark.parametrize(
    ("chosen_counts", "removed"), [([0, 25, 49], [True, False, False]), ([0, 25, 50], [False] * 3)]
)
def test_removal_keeps_two_raters_and_never_splits_ties(chosen_counts, removed):
    other_rows = make_rows([25] * 40, setting="B", first_rater=30)
    outliers = detect_outliers(make_rows(chosen_counts) + other_rows)
    assert outliers.removed[:3].tolist() == removed
    assert outliers.spared[2]


def test_within_setting_rule_rejects_mixed_design():
    with pytest.raises(StudyError, match="one setting for each rater"):
        detect_outliers(make_rows([5] * 3) + make_rows([5] * 3, setting="B"), "within-setting")
