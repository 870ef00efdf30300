"""The whole analysis of a table of judgements."""

from dataclasses import asdict
from functools import cached_property
from typing import Any, cast

import numpy as np

from study.analysis.comparisons import compare_rates
from study.analysis.judgements import Judgements, Mask
from study.analysis.options import Options
from study.analysis.outliers import detect_outlier_raters
from study.analysis.rates import Rate, summarise_rate
from study.analysis.results import Comparison, RaterRow, SettingSummary

# All pairs of more settings would take long, and Holm's correction would leave no power.
MAX_SETTINGS_FOR_ALL_PAIRS = 50
# A setting with a smaller fraction of successful pairs is a failed attack.
MIN_SUCCESS_FRACTION = 0.5
FAVOURABLE_VERDICTS = ("indistinguishable", "preferred")


class Analysis:
    """`successful` marks the judgements of attacks that succeeded, if that is known.

    `success_known` marks the judgements for which it is known, by default all.
    """

    def __init__(
        self,
        table: Judgements,
        options: Options,
        successful: Mask | None = None,
        success_known: Mask | None = None,
    ) -> None:
        self.table = table
        self.options = options
        self.outliers = detect_outlier_raters(table, options.rule, options.threshold)
        self.unfiltered_rates, self.rates = self._compute_rates(table)
        self.has_success = successful is not None
        self.successful_rates: dict[str, Rate] = {}
        # For each setting, the fraction of its judged pairs whose attack succeeded.
        self.success_fractions: dict[str, float] = {}
        if successful is not None:
            successful_table = table[successful]
            self.successful_rates = (
                self.rates if successful.all() else self._compute_rates(successful_table)[1]
            )
            success_counts = _count_photos(successful_table)
            known_counts = _count_photos(table if success_known is None else table[success_known])
            self.success_fractions = {
                name: success_counts.get(name, 0) / count for name, count in known_counts.items()
            }

    def _compute_rates(self, table: Judgements) -> tuple[dict[str, Rate], dict[str, Rate]]:
        """Return each setting's unfiltered rate, and each setting's filtered rate."""
        unfiltered = {name: Rate(rows) for name, rows in table.split_by_setting().items()}
        filtered = {}
        for name, rate in unfiltered.items():
            is_kept = ~self.outliers.removed[rate.table.rater]
            if is_kept.any():
                filtered[name] = rate if is_kept.all() else Rate(rate.table[is_kept], rate)
        return unfiltered, filtered

    def has_failed(self, name: str) -> bool:
        """Return whether too few of the setting's judged pairs are successful attacks."""
        return self.success_fractions.get(name, 1) < MIN_SUCCESS_FRACTION

    def _decide_verdict(self, name: str) -> str:
        """Return the verdict. Unsuccessful pairs may look natural, so they earn no credit."""
        if name not in self.rates:
            return "no answers"
        verdict = self.rates[name].decide_verdict(self.options.margin)
        if verdict != "distinguishable" and self.has_failed(name):
            return "attack failed"
        if verdict in FAVOURABLE_VERDICTS and name in self.success_fractions:
            rate = self.successful_rates.get(name)
            if not rate or rate.decide_verdict(self.options.margin) not in FAVOURABLE_VERDICTS:
                return "inconclusive"
        return verdict

    @property
    def removed_raters(self) -> list[str]:
        return [self.table.rater_names[index] for index in np.flatnonzero(self.outliers.removed)]

    @cached_property
    def unfilterable_settings(self) -> list[str]:
        """The settings in which no rater's z-score can exceed the threshold."""
        is_scored = ~np.isnan(self.outliers.z)
        is_pooled = self.options.rule != "within-setting"
        study_count = int(is_scored.sum())
        names = []
        for name, rate in self.unfiltered_rates.items():
            setting_count = int(is_scored[rate.raters.members].sum())
            # No z-score among n equally loaded raters can exceed the square root of n - 1.
            max_z_squared = (study_count if is_pooled else setting_count) - 1
            can_remove = setting_count and max_z_squared > self.options.threshold**2
            if not can_remove and not self.outliers.removed[rate.raters.members].any():
                names.append(name)
        return names

    @property
    def needs_baseline(self) -> bool:
        return not self.options.baseline and len(self.rates) > MAX_SETTINGS_FOR_ALL_PAIRS

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return [] if self.needs_baseline else compare_rates(self.rates, self.options.baseline)

    def summarise_setting(self, name: str) -> SettingSummary:
        summary = cast(SettingSummary, summarise_rate(self.rates.get(name)))
        summary["verdict"] = self._decide_verdict(name)
        summary["unfiltered"] = summarise_rate(self.unfiltered_rates.get(name))
        if self.has_success:
            summary["successful"] = summarise_rate(self.successful_rates.get(name))
            summary["successful_pair_fraction"] = self.success_fractions.get(name)
        return summary

    def summarise_raters(self) -> list[RaterRow]:
        trial_counts = np.bincount(self.table.rater, minlength=len(self.table.rater_names))
        chosen_counts = np.bincount(self.table.rater, self.table.choice, len(trial_counts))
        is_unscored = np.isnan(self.outliers.z)
        conditions = [self.outliers.removed, self.outliers.spared, is_unscored]
        statuses = np.select(conditions, ["removed", "spared", "not scored"], "kept")
        return [
            RaterRow(
                rater=name,
                judgements=int(trial_counts[index]),
                rate=float(chosen_counts[index] / trial_counts[index]),
                z=None if is_unscored[index] else float(self.outliers.z[index]),
                status=str(statuses[index]),
            )
            for index, name in enumerate(self.table.rater_names)
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "options": asdict(self.options),
            "removed": self.removed_raters,
            "settings": {name: self.summarise_setting(name) for name in self.table.setting_names},
            "comparisons": [asdict(comparison) for comparison in self.comparisons],
            "raters": self.summarise_raters(),
        }


def _count_photos(table: Judgements) -> dict[str, int]:
    return {name: len(np.unique(rows.image)) for name, rows in table.split_by_setting().items()}
