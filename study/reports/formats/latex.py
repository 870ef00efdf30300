"""The tables of settings and of comparisons for a paper. They need the booktabs package."""

import re

from pylatexenc import latexencode

from attacks.metrics import METRICS
from study.analysis.results import Comparison
from study.formatting import format_count, format_p_value
from study.reports.codebook import SettingRow
from study.reports.formats.text import SIMULATED_NOTICE
from study.reports.report import Report
from study.reports.study_report import StudyReport

# OT1, the default font encoding, lacks these. The kernel declares T1, so no package is needed.
T1_CHARACTERS = "«»ÐðÞþĄąĐđĘęĮįŊŋŲų"
REPLACEMENTS = {
    **{
        ord(letter): rf"{{\fontencoding{{T1}}\selectfont{latexencode.unicode_to_latex(letter)}}}"
        for letter in T1_CHARACTERS
    },
    # OT1 has a dash at this position.
    ord("|"): r"{\textbar}",
    ord("ŉ"): "'n",
    0x7F: "?",
}
# As many as fit on one page, since a floating table cannot break.
MAX_ROWS_PER_TABLE = 45
MAX_COMPARISONS = 4 * MAX_ROWS_PER_TABLE
_rule = latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, REPLACEMENTS)
_encoder = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[_rule, "defaults"],
    unknown_char_policy=lambda _: "?",
    unknown_char_warning=False,
)


def escape_text(text: str) -> str:
    # pylatexenc's macros for other scripts need packages that few papers load.
    latin_text = re.sub("[^\0-\u017f–—‘’“”…εαβλ∞]", "?", " ".join(text.split()))
    return str(_encoder.unicode_to_latex(latin_text))


def _format_number(value: float | None, format_spec: str, factor: float = 1) -> str:
    return "--" if value is None else f"${factor * value:{format_spec}}$"


def _format_label(label: str) -> str:
    # Braced, or a label that starts with [ or * would be read as part of the \\ before it.
    return f"{{{escape_text(label)}}}"


def _format_interval(low: float | None, high: float | None) -> str:
    if low is None:
        return "--"
    return f"[{_format_number(low, '.1f', 100)}, {_format_number(high, '.1f', 100)}]"


def _format_setting(report: Report, row: SettingRow) -> dict[str, str]:
    """Return the cells of `row` by their headings."""
    cells = {
        "Setting": _format_label(row["setting"]),
        "Pref.": _format_number(row["rate"], ".1f", 100),
        r"95\% CI": _format_interval(row["low"], row["high"]),
        "Unfilt.": _format_number(row["unfiltered"]["rate"], ".1f", 100),
        "Raters": str(row["raters"]),
    }
    if report.analysis.has_success:
        cells["Succ."] = _format_number(row["success"], ".0f", 100)
    if isinstance(report, StudyReport):
        cells["Ident."] = _format_number(row["identical"], "d")
        cells["Conf."] = _format_number(row["confidence"], ".1f")
        for name, metric in METRICS.items():
            # In maths mode, a thousands separator would be typeset as punctuation.
            mean = _format_number(row["metrics"].get(name), metric.number_format.replace(",", ""))
            cells[metric.latex_label or escape_text(metric.label)] = mean
    return cells


def _format_comparison(report: Report, comparison: Comparison) -> dict[str, str]:
    cells = {
        "Setting": _format_label(comparison.setting),
        "Minus": _format_label(comparison.against),
        "Difference": _format_number(comparison.difference, "+.1f", 100),
        r"95\% CI": _format_interval(comparison.low, comparison.high),
        "$p$": f"${format_p_value(comparison.p)}$",
        "$p$ (Holm)": f"${format_p_value(comparison.p_holm)}$",
    }
    if any(row["success"] is not None for row in report.settings.values()):
        rows = report.settings[comparison.setting], report.settings[comparison.against]
        cells["Succ."] = " / ".join(_format_number(row["success"], ".0f", 100) for row in rows)
    return cells


def _format_tables(caption: str, rows: list[dict[str, str]], label_count: int) -> list[str]:
    """Return the lines of as many tables as `rows` need. `label_count` columns align left."""
    lines = []
    for start in range(0, len(rows), MAX_ROWS_PER_TABLE):
        # All eleven columns of a study's settings must fit an article's text width.
        padding = "2.5pt" if len(rows[0]) > 7 else "4pt"
        lines += [
            r"\begin{table*}",
            rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{padding}}}",
            rf"\caption{{{caption}{' (Continued.)' if start else ''}}}",
            rf"\begin{{tabular}}{{{'l' * label_count}{'r' * (len(rows[0]) - label_count)}}}",
            r"\toprule",
            " & ".join(rows[0]) + r" \\",
            r"\midrule",
            *(" & ".join(row.values()) + r" \\" for row in rows[start:][:MAX_ROWS_PER_TABLE]),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
    return lines


def render_tables(report: Report) -> str:
    prefix = f"{SIMULATED_NOTICE} " if report.is_simulated else ""
    success_key = r" Succ.: successful attacks, in \%." if report.analysis.has_success else ""
    setting_caption = (
        r"Pref.: how often the adversarial image was picked as real, in \%; 50 is chance. "
        f"Unfilt.: with outlier raters.{success_key}"
    )
    if isinstance(report, StudyReport):
        prefix += "The study is unfinished. " if report.pairs_under_quota else ""
        setting_caption += (
            r" Ident.: pairs of identical images. The rest are means. Conf.: logit margin; "
            r"$\ell_2$ and $\ell_\infty$: in units of $1/255$."
        )
    comparisons = report.analysis.comparisons
    comparison_caption = (
        "Differences of preference rates, in percentage points. The intervals are not adjusted; "
        f"Holm's correction is over {format_count(len(comparisons), 'comparison')}.{success_key}"
    )
    if len(comparisons) > MAX_COMPARISONS:
        comparisons = sorted(comparisons, key=lambda row: row.p)[:MAX_COMPARISONS]
        comparison_caption += f" The {MAX_COMPARISONS} with the smallest $p$ are shown."
    setting_rows = [_format_setting(report, row) for row in report.settings.values()]
    comparison_rows = [_format_comparison(report, comparison) for comparison in comparisons]
    lines = [r"% Needs \usepackage{booktabs}"]
    lines += _format_tables(prefix + setting_caption, setting_rows, 1)
    lines += _format_tables(prefix + comparison_caption, comparison_rows, 2)
    return "\n".join(lines) + "\n"
