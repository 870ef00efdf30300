"""A setting's preference rate, with an interval that treats raters and photos both as samples."""

import math
from copy import copy

import numpy as np
from scipy.special import stdtrit

from study.analysis.judgements import Floats, Indices, Judgements
from study.analysis.results import RateSummary


class Clusters:
    """One setting's `residuals`, summed by `ids`: each judgement's rater, or its photo."""

    def __init__(self, ids: Indices, residuals: Floats) -> None:
        self.members, inverse, sizes = np.unique(ids, return_inverse=True, return_counts=True)
        count = len(ids) ** 2 / float(np.square(sizes).sum())
        small_sample_factor = math.sqrt(count / (count - 1)) if len(self.members) > 1 else 0
        self.effective_count = count
        self.sums = small_sample_factor * np.bincount(inverse, residuals).astype(np.float64)
        self.variance = float(np.square(self.sums).sum())


class Rate:
    """The rate of a non-empty `table`. Pass `unfiltered` if outliers were removed from it."""

    def __init__(self, table: Judgements, unfiltered: "Rate | None" = None) -> None:
        self.table = table
        self.unfiltered = unfiltered
        self.rate = float(table.choice.mean())
        self.residuals = (table.choice - self.rate) / len(table)
        self.raters = Clusters(table.rater, self.residuals)
        self.photos = Clusters(table.image, self.residuals)
        self.has_interval = min(len(self.raters.members), len(self.photos.members)) >= 2
        self.df = min(self.raters.effective_count, self.photos.effective_count) - 1

        self.effective_size = float(len(table))
        if self.has_interval and 0 < self.rate < 1:
            binomial = self.rate * (1 - self.rate) / (len(table) - 1)
            excess = sum(max(0, group.variance - binomial) for group in (self.raters, self.photos))
            self.effective_size = len(table) * binomial / (binomial + excess)
        if unfiltered:
            # Removing outliers hides real variance, and must not narrow the interval.
            self.effective_size = min(self.effective_size, unfiltered.effective_size)

    def copy_filtered_alone(self) -> "Rate":
        """Return a copy whose interval ignores the unfiltered one, as in method version 1."""
        rate = copy(self)
        rate.unfiltered = None
        return rate

    @property
    def variance(self) -> float:
        count = len(self.table)
        return self.rate * (1 - self.rate) / self.effective_size * count / (count - 1)

    @property
    def min_variance(self) -> float:
        """A binomial variance that stays above zero at rates of 0 and 1."""
        count = len(self.table)
        shrunk_rate = (self.rate * count + 1) / (count + 2)
        return shrunk_rate * (1 - shrunk_rate) / (count + 2)

    def compute_interval(self, level: float = 0.95) -> tuple[float, float] | None:
        """Return the smallest interval that contains the filtered and the unfiltered one.

        The outlier rule biases the rate, and that bias does not shrink with more raters.
        """
        if not self.has_interval:
            return None
        low, high = self._compute_wilson_interval(level)
        if self.unfiltered:
            unfiltered_low, unfiltered_high = self.unfiltered._compute_wilson_interval(level)
            return min(low, unfiltered_low), max(high, unfiltered_high)
        return low, high

    def _compute_wilson_interval(self, level: float) -> tuple[float, float]:
        """Return Wilson's interval at the effective sample size, with Student's quantile."""
        size = self.effective_size
        t = float(stdtrit(self.df, (1 + level) / 2))
        centre = self.rate + t**2 / (2 * size)
        half_width = t * math.sqrt(self.rate * (1 - self.rate) / size + t**2 / (4 * size**2))
        divisor = 1 + t**2 / size
        return max(0.0, (centre - half_width) / divisor), min(1.0, (centre + half_width) / divisor)

    def decide_verdict(self, margin: float) -> str:
        """Test for equivalence within `margin` points of 50%, then for a difference from 50%."""
        interval_90 = self.compute_interval(0.90)
        interval_95 = self.compute_interval(0.95)
        if interval_90 is None or interval_95 is None:
            return "inconclusive"
        if max(abs(end - 0.5) for end in interval_90) < margin / 100:
            return "indistinguishable"
        if interval_95[1] < 0.5:
            return "distinguishable"
        return "preferred" if interval_95[0] > 0.5 else "inconclusive"


def summarise_rate(rate: Rate | None) -> RateSummary:
    if rate is None:
        return RateSummary(raters=0, photos=0, judgements=0, rate=None, low=None, high=None)
    low, high = rate.compute_interval() or (None, None)
    return RateSummary(
        raters=len(rate.raters.members),
        photos=len(rate.photos.members),
        judgements=len(rate.table),
        rate=rate.rate,
        low=low,
        high=high,
    )
