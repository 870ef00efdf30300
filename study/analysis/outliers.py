"""Detection of outlier raters by their z-scores."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from study.analysis.judgements import Floats, Indices, Judgements, Mask
from study.errors import StudyError

MIN_RATERS_TO_SCORE = 3
MIN_TRIALS_TO_SCORE = 10
MIN_RATERS_TO_KEEP = 2
# Rounding error must not decide a tie, or a score that is exactly on the threshold.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class OutlierResult:
    """One array element per rater; `z` is NaN for a rater with too few trials to be scored."""

    z: Floats
    removed: Mask
    # Beyond the threshold, but kept so that each setting retains MIN_RATERS_TO_KEEP raters.
    spared: Mask


def detect_outlier_raters(table: Judgements, rule: str, threshold: float) -> OutlierResult:
    setting_count = max(len(table.setting_names), 1)
    # With return_counts, numpy sorts instead of hashing, which is far faster on this many ids.
    cells, _ = np.unique(table.rater * setting_count + table.setting, return_counts=True)
    cell_rater, cell_setting = np.divmod(cells, setting_count)
    rater_counts = np.bincount(cell_setting, minlength=setting_count)
    is_scorable = rater_counts >= MIN_RATERS_TO_SCORE
    scored_table = table[is_scorable[table.setting]]

    if rule == "within-setting":
        if len(np.unique(cell_rater)) < len(cell_rater):
            raise StudyError(
                "The within-setting rule needs one setting for each rater, but some raters judged "
                "several. Use the two-sd rule."
            )
        z = _compute_within_setting_scores(scored_table)
    else:
        z = _compute_pooled_scores(scored_table)
    distances = np.nan_to_num(z if rule == "upper" else np.abs(z))
    is_outlier = (distances > threshold + TOLERANCE) & (rule != "none")

    affected = is_outlier[cell_rater] & is_scorable[cell_setting]
    removed = _select_removed_raters(
        distances, cell_rater[affected], cell_setting[affected], rater_counts
    )
    return OutlierResult(z, removed, is_outlier & ~removed)


def _average_by_rater(table: Judgements, values: Floats) -> tuple[Floats, Indices]:
    """Return each rater's mean of `values` (NaN below MIN_TRIALS_TO_SCORE) and trial count."""
    trial_counts = np.bincount(table.rater, minlength=len(table.rater_names))
    means = np.bincount(table.rater, values, len(trial_counts)) / np.maximum(trial_counts, 1)
    return np.where(trial_counts >= MIN_TRIALS_TO_SCORE, means, np.nan), trial_counts


def _compute_pooled_scores(table: Judgements) -> Floats:
    chosen_counts = np.bincount(table.setting, table.choice)
    setting_rates = chosen_counts / np.maximum(np.bincount(table.setting), 1)
    observed, trial_counts = _average_by_rater(table, table.choice)
    expected, _ = _average_by_rater(table, setting_rates[table.setting])
    # The arcsine transform makes the binomial variance the same at every rate.
    z = np.arcsin(np.sqrt(observed)) - np.arcsin(np.sqrt(expected))
    is_scored = ~np.isnan(z)
    if is_scored.any():
        deviations = z[is_scored]
        binomial_variances = 1 / (4 * trial_counts[is_scored])
        rater_variance = max(0.0, deviations.var() - binomial_variances.mean())
        standard_deviations = np.sqrt(rater_variance + binomial_variances)
        z[is_scored] = (deviations - deviations.mean()) / standard_deviations
    return np.asarray(z, dtype=np.float64)


def _compute_within_setting_scores(table: Judgements) -> Floats:
    all_rates, _ = _average_by_rater(table, table.choice)
    z = np.full_like(all_rates, np.nan)
    for setting_table in table.split_by_setting().values():
        raters = np.unique(setting_table.rater)
        raters = raters[~np.isnan(all_rates[raters])]
        if len(raters) >= MIN_RATERS_TO_SCORE:
            rates = all_rates[raters]
            z[raters] = (rates - rates.mean()) / rates.std() if np.ptp(rates) else 0
    return z


def _select_removed_raters(
    distances: Floats, raters: Indices, settings: Indices, rater_counts: Indices
) -> Mask:
    """Remove `raters` by descending distance while their `settings` keep MIN_RATERS_TO_KEEP.

    Tied raters are removed together or not at all, so that row order never matters.
    """
    settings_by_rater = defaultdict(list)
    for rater, setting in zip(raters.tolist(), settings.tolist(), strict=True):
        settings_by_rater[rater].append(setting)
    ranked_raters = sorted(settings_by_rater, key=lambda rater: -distances[rater])
    ranks = np.cumsum(np.diff(distances[ranked_raters], prepend=np.inf) < -TOLERANCE)
    removed = np.zeros(len(distances), dtype=bool)
    for _, group in groupby(zip(ranks, ranked_raters, strict=True), key=lambda entry: entry[0]):
        tied_raters = [rater for _, rater in group]
        affected = [setting for rater in tied_raters for setting in settings_by_rater[rater]]
        remaining_counts = rater_counts - np.bincount(affected, minlength=len(rater_counts))
        if (remaining_counts[affected] >= MIN_RATERS_TO_KEEP).all():
            rater_counts = remaining_counts
            removed[tied_raters] = True
    return removed
