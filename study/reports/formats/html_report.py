"""The report as HTML: live in the admin, or as one file that embeds its figures and images."""

from collections.abc import Callable
from typing import Any

import numpy as np
from django.template.loader import render_to_string

from attacks.metrics import METRICS
from study.formatting import format_number
from study.reports.formats import methods, text
from study.reports.report import Report
from study.reports.study_report import StudyReport

FIGURE_FORMATS = ("svg", "pdf", "png")
MAX_COMPARISONS = 200
MAX_RATERS = 1000


def list_figure_names(report: Report) -> list[str]:
    has_data = {
        "forest": bool(report.rated_settings),
        "tradeoff": any(row["pairs"] for row in report.rated_settings),
        "raters": not np.isnan(report.analysis.outliers.z).all(),
    }
    return [name for name in has_data if has_data[name]]


def list_file_names(report: Report) -> list[str]:
    """Return the name of each file of the report, without importing what renders them."""
    names = ["report.html", "report.xlsx", "methods.txt", "table.tex", "results.json"]
    names += [f"{name}.csv" for name in [*report.build_tables(), "codebook"]]
    for name in list_figure_names(report):
        names += [f"figures/{name}.{suffix}" for suffix in FIGURE_FORMATS]
    return names


def render_html(
    report: Report,
    get_figure_url: Callable[[str], str],
    get_image_url: Callable[[str], str],
    links: dict[str, str] | None = None,
) -> str:
    analysis = report.analysis
    successes = {label: text.format_success(row) for label, row in report.settings.items()}
    comparisons = sorted(analysis.comparisons, key=lambda row: row.p)[:MAX_COMPARISONS]
    raters = sorted(analysis.summarise_raters(), key=lambda row: -abs(row["z"] or 0))
    context = {
        "report": report,
        "study": report.study if isinstance(report, StudyReport) else None,
        "links": links,
        "findings": text.format_findings(report),
        "warnings": text.format_warnings(report),
        "methods": methods.render_methods(report),
        "metrics": METRICS.values(),
        "settings": [(row, _format_metrics(row["metrics"])) for row in report.settings.values()],
        "figures": {name: get_figure_url(name) for name in list_figure_names(report)},
        "comparisons": [
            (row, successes[row.setting], successes[row.against]) for row in comparisons
        ],
        "raters": raters[:MAX_RATERS],
        "rater_count": len(raters),
        "skipped_counts": sorted(report.skipped_counts.items()),
        "examples": isinstance(report, StudyReport) and _list_examples(report, get_image_url),
    }
    return render_to_string("study/report.html", context)


def _format_metrics(means: dict[str, float]) -> list[str]:
    return [
        format_number(means.get(name), metric.number_format) for name, metric in METRICS.items()
    ]


def _list_examples(report: StudyReport, get_image_url: Callable[[str], str]) -> list[list[Any]]:
    examples = [
        [
            {
                **pair,
                "real_url": get_image_url(pair["real_sha256"]),
                "adversarial_url": get_image_url(pair["adversarial_sha256"]),
                "rating_count": len(report.get_choices(pair)),
                "spotted_count": report.get_choices(pair).count(0),
            }
            for pair in report.select_examples(label)
        ]
        for label in report.labels
    ]
    return list(filter(None, examples))
