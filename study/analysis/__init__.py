"""Outliers, rates, comparisons and planning, on plain arrays. See docs/statistics.md."""
