"""Differences between settings, allowing for the raters and photos that they share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit

from study.analysis.judgements import Floats, Indices
from study.analysis.rates import Rate
from study.analysis.results import Comparison


def compare_rates(rates: Mapping[str, Rate], baseline: str = "") -> list[Comparison]:
    """Compare each rate that has an interval with `baseline`, or with every other if it is ""."""
    rates = {name: rate for name, rate in rates.items() if rate.has_interval}
    if baseline:
        pairs = [(name, baseline) for name in rates if name != baseline and baseline in rates]
    else:
        pairs = list(combinations(rates, 2))
    if not pairs:
        return []
    comparisons = _compare_pairs(rates, pairs)
    if any(rate.unfiltered for rate in rates.values()):
        unfiltered_rates = {name: rate.unfiltered or rate for name, rate in rates.items()}
        comparisons = [
            replace(a, low=min(a.low, b.low), high=max(a.high, b.high), p=max(a.p, b.p))
            for a, b in zip(comparisons, _compare_pairs(unfiltered_rates, pairs), strict=True)
        ]
    adjusted = apply_holm_correction([comparison.p for comparison in comparisons])
    return [replace(row, p_holm=p) for row, p in zip(comparisons, adjusted, strict=True)]


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    factors = np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * factors).clip(max=1)
    return list(adjusted.tolist())


def _compare_pairs(rates: Mapping[str, Rate], pairs: list[tuple[str, str]]) -> list[Comparison]:
    index_by_name = {name: index for index, name in enumerate(rates)}
    indices = np.array([[index_by_name[name] for name in pair] for pair in pairs])
    raters = [(rate.raters.members, rate.raters.sums) for rate in rates.values()]
    photos = [(rate.photos.members, rate.photos.sums) for rate in rates.values()]
    cells = [(rate.table.cell_ids, rate.residuals) for rate in rates.values()]
    rater_products, rater_counts = _sum_shared_products(raters, indices)
    photo_products, photo_counts = _sum_shared_products(photos, indices)
    cell_products, _ = _sum_shared_products(cells, indices)
    covariances = (rater_products + photo_products - cell_products).tolist()
    max_dfs = (np.minimum(rater_counts, photo_counts) - 1).tolist()
    return [
        _test_difference(pair, rates, covariance, max_df)
        for pair, covariance, max_df in zip(pairs, covariances, max_dfs, strict=True)
    ]


def _sum_shared_products(
    samples: list[tuple[Indices, Floats]], index_pairs: Indices
) -> tuple[Floats, Indices]:
    """Return each pair's sum of products over shared clusters, and its distinct cluster count.

    A sample holds cluster ids and their values. Each row of `index_pairs` selects two samples.
    """
    first, second = index_pairs.T
    ids, values = map(np.concatenate, zip(*samples, strict=True))
    rows = np.repeat(np.arange(len(samples)), [len(sample_ids) for sample_ids, _ in samples])
    sums = csr_array((values, (rows, np.unique(ids, return_inverse=True)[1])))
    is_member = csr_array((np.ones(sums.nnz, np.intp), sums.indices, sums.indptr), sums.shape)
    # With a baseline, the products have one column however many settings there are.
    against, columns = np.unique(second, return_inverse=True)
    products = (sums @ sums[against].T).toarray()[first, columns]
    shared_counts = (is_member @ is_member[against].T).toarray()[first, columns]
    sizes = np.diff(sums.indptr)
    return products, sizes[first] + sizes[second] - shared_counts


def _test_difference(
    pair: tuple[str, str], rates: Mapping[str, Rate], covariance: float, max_df: int
) -> Comparison:
    a, b = (rates[name] for name in pair)
    se = math.sqrt(max(a.variance + b.variance - 2 * covariance, a.min_variance + b.min_variance))
    weight_a = max(a.variance, a.min_variance)
    weight_b = max(b.variance, b.min_variance)
    welch_df = (weight_a + weight_b) ** 2 / (weight_a**2 / a.df + weight_b**2 / b.df)
    df = min(welch_df, max_df)
    difference = a.rate - b.rate
    half_width = se * float(stdtrit(df, 0.975))
    low = max(-1.0, difference - half_width)
    high = min(1.0, difference + half_width)
    p = 2 * float(stdtr(df, -abs(difference) / se))
    return Comparison(*pair, difference, low, high, se, df, p)
