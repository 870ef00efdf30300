"""The results of method version 1, with which older bundles are checked."""

from dataclasses import asdict
from typing import Any

from study.analysis.comparisons import compare_rates
from study.analysis.rates import summarise_rate
from study.reports.report import Report

CHANGES = (
    "The method has changed since this bundle was published: an interval now contains the "
    "filtered and the unfiltered one, a p-value is the larger of the two, a failed attack gets no "
    "favourable verdict, and misclassified photos are unknown without labels."
)


def compute_version_1_results(report: Report) -> dict[str, Any]:
    """Return `report.to_json()` with the values that method version 1 gave."""
    analysis = report.analysis
    results = report.to_json()
    rates = {name: rate.copy_filtered_alone() for name, rate in analysis.rates.items()}
    for name, rate in rates.items():
        results["settings"][name] |= summarise_rate(rate)
        results["settings"][name]["verdict"] = rate.decide_verdict(analysis.options.margin)
    for name, rate in analysis.successful_rates.items():
        results["settings"][name]["successful"] = summarise_rate(rate.copy_filtered_alone())
    if not analysis.needs_baseline:
        results["comparisons"] = [
            asdict(row) for row in compare_rates(rates, analysis.options.baseline)
        ]
    for summary in results.get("attacks", {}).values():
        summary["misclassified"] = summary["misclassified"] or 0
    results["defences"] = [row for row in results.get("defences", []) if row["pairs"]]
    return results
