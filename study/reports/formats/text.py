"""The report's findings and warnings as sentences."""

from collections.abc import Iterable, Iterator

from django.template.defaultfilters import pluralize
from django.utils.text import get_text_list

from study.analysis.options import METHOD_VERSION
from study.analysis.outliers import MIN_RATERS_TO_SCORE, MIN_TRIALS_TO_SCORE
from study.formatting import format_count, format_percent
from study.reports import old_method
from study.reports.codebook import SettingRow
from study.reports.report import Report
from study.reports.study_report import StudyReport

SIMULATED_NOTICE = "Simulated answers: no person gave them."
MAX_LISTED_NAMES = 6
MIN_RELIABLE_RATERS = 5
VERDICT_PHRASES = {
    "indistinguishable": "Indistinguishable from real, to within {margin} points of 50%",
    "distinguishable": "Picked less often than by chance, so raters can tell",
    "preferred": "Picked as real more often than by chance",
    "inconclusive": "Inconclusive, which is no evidence of looking natural",
}


def format_interval(low: float | None, high: float | None) -> str:
    return "no interval" if low is None or high is None else f"{100 * low:.1f} to {high:.1%}"


def format_success(row: SettingRow) -> str:
    """Return what must accompany a setting's rate: its success rate and its identical pairs."""
    pair_count = row["pairs"] or 0
    parts = []
    if row["success"] is not None:
        parts.append(f"{row['success']:.0%} success")
    if row["already_fooled"]:
        parts.append(f"{row['already_fooled']:,} of {pair_count:,} already met the goal")
    if row["identical"]:
        parts.append(f"{row['identical']:,} of {format_count(pair_count, 'pair')} identical")
    return ", ".join(parts)


def _join_names(names: Iterable[str]) -> str:
    names = list(names)
    if len(names) > MAX_LISTED_NAMES:
        names[MAX_LISTED_NAMES - 1 :] = [f"{len(names) - MAX_LISTED_NAMES + 1} more"]
    return get_text_list(list(names), "and")


def _join_settings(rows: list[SettingRow]) -> str:
    successes = {row["setting"]: format_success(row) for row in rows}
    return _join_names(f"{label} ({text})" if text else label for label, text in successes.items())


def _format_rate(rows: list[SettingRow]) -> str:
    """Return the rate that `rows` share, with its interval if there is only one row."""
    text = f"{format_percent(rows[0]['rate'])} of trials"
    if len(rows) > 1:
        return text
    if rows[0]["low"] is None:
        return f"{text} (too few for an interval)"
    return f"{text} (95% interval: {format_interval(rows[0]['low'], rows[0]['high'])})"


def _format_ranking(rows: list[SettingRow]) -> str:
    """Name the extremes of `rows`, which are in descending order. Equal printed rates tie."""
    top = [row for row in rows if format_percent(row["rate"]) == format_percent(rows[0]["rate"])]
    last = [row for row in rows if format_percent(row["rate"]) == format_percent(rows[-1]["rate"])]
    subject = f"{_join_settings(top)} {pluralize(top, 'was,were')} picked as real"
    if len(top) == len(rows):
        return f"{subject}{' equally often,' if len(rows) > 1 else ''} in {_format_rate(top)}."
    return (
        f"{subject} most often, in {_format_rate(top)}, "
        f"and {_join_settings(last)} least often, in {_format_rate(last)}."
    )


def format_findings(report: Report) -> list[str]:
    rows = sorted(report.rated_settings, key=lambda row: row["rate"] or 0, reverse=True)
    if not rows:
        return ["No answers count yet."]
    failed = [row for row in rows if report.analysis.has_failed(row["setting"])]
    ranked = [row for row in rows if not report.analysis.has_failed(row["setting"])]
    sentences = [_format_ranking(ranked)] if ranked else []
    options = report.options
    for verdict, phrase in VERDICT_PHRASES.items():
        if matches := [row for row in rows if row["verdict"] == verdict]:
            sentences.append(f"{phrase.format(margin=options.margin)}: {_join_settings(matches)}.")
    if failed:
        sentences.append(
            "Not ranked and given no credit for looking natural, because most pairs are not "
            f"successful attacks: {_join_settings(failed)}."
        )
    if comparisons := report.analysis.comparisons:
        count = sum(comparison.p_holm < 0.05 for comparison in comparisons)
        scope = f"with {options.baseline}" if options.baseline else "between settings"
        sentences.append(
            f"{count} of {format_count(len(comparisons), 'comparison')} {scope} "
            f"show{pluralize(count, 's,')} a difference after Holm's correction (p < 0.05)."
        )
    return sentences


def format_warnings(report: Report) -> list[str]:
    return list(_generate_warnings(report))


def _generate_warnings(report: Report) -> Iterator[str]:
    if report.is_simulated:
        yield SIMULATED_NOTICE
    yield from report.input_warnings
    if isinstance(report, StudyReport) and report.pairs_under_quota:
        yield (
            f"The study is unfinished: {report.pairs_under_quota:,} of {len(report.main_pairs):,} "
            "pairs lack their quota of ratings. Stopping when the numbers look good makes false "
            "findings likely."
        )
    rows = report.settings.values()
    if names := _join_names(row["setting"] for row in rows if row["raters"] < MIN_RELIABLE_RATERS):
        yield f"Too small to rely on, with fewer than {MIN_RELIABLE_RATERS} raters: {names}."
    options = report.options
    if options.rule != "none" and report.analysis.unfilterable_settings:
        scope = "in a setting" if options.rule == "within-setting" else "in the study"
        yield (
            f"The outlier rule cannot fire for {_join_names(report.analysis.unfilterable_settings)}"
            f". It needs {int(options.threshold**2) + 2} scored raters {scope}, and scores those "
            f"with at least {MIN_TRIALS_TO_SCORE} trials in settings with at least "
            f"{MIN_RATERS_TO_SCORE} raters."
        )
    if isinstance(report, StudyReport):
        yield from _generate_study_warnings(report)
    weak = [row["setting"] for row in rows if row["success"] is not None and row["success"] < 0.9]
    if weak:
        yield (
            f"More than a tenth of the attacks failed for {_join_names(weak)}. A failed attack may "
            "look natural, so see the rates of successful attacks too."
        )
    if report.analysis.needs_baseline:
        yield "There are too many settings to compare all pairs. Declare a baseline."


def _generate_study_warnings(report: StudyReport) -> Iterator[str]:
    study = report.study
    if study["catch_trials"] <= study["catch_misses_allowed"]:
        cause = (
            "allows every catch trial to be missed"
            if study["catch_trials"]
            else "has no catch trials"
        )
        yield (
            f"The study {cause}, so people who click at random are counted. They pull every rate "
            "towards 50%, which flatters an attack: 20% of such raters turn a true 5% into 14%."
        )
    if rows := [row for row in report.settings.values() if row["identical"]]:
        yield f"A pair of identical images pulls a rate towards 50%: {_join_settings(rows)}."
    if count := report.pairs_left_out:
        yield f"The researchers left out {format_count(count, 'pair')} before launch."
    if labels := [setting["label"] for setting in study["settings"] if setting.get("skip_missing")]:
        yield (
            f"No image was supplied for some photos under {_join_names(labels)}. "
            "The rates leave those photos out."
        )
    if titles := report.incomplete_defence_titles:
        yield (
            f"Not every pair has been tried on {_join_names(titles)}: the run was cancelled, "
            "failed or is still going. Those results are not final."
        )
    if study["method_version"] < METHOD_VERSION:
        yield old_method.CHANGES
