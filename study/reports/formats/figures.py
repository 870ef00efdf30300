"""The figures. Marker and line style repeat what colour encodes, so they work in greyscale."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable
from itertools import cycle
from pathlib import PurePath
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import PercentFormatter

from attacks.errors import AttackError
from attacks.specs import MeasurementSpec, parse_setting
from study.analysis.judgements import Floats
from study.reports.attack_descriptions import format_classifier
from study.reports.codebook import SettingRow
from study.reports.dataset import JsonObject
from study.reports.formats.text import format_success
from study.reports.report import Report
from study.reports.study_report import StudyReport

# Okabe and Ito's colours, which colour-blind readers can distinguish.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "os^DvP"
LINE_STYLES = ("-", "--", ":", "-.")
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # Labels are the user's text, never TeX.
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "whichreal",
}
WIDTH_INCHES = 7
RATE_LABEL = "Adversarial image picked as real"
MAX_FOREST_ROWS = 150
MAX_LABELLED_POINTS = 8
# By the name of each line, its settings in order of strength.
Panel = dict[str, list[SettingRow]]

# matplotlib's style is global, and the web server has threads.
_style_lock = threading.Lock()


def render_figure(report: Report, name: str, formats: Iterable[str]) -> dict[str, bytes]:
    files = {}
    with _style_lock, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(layout="constrained")
        FIGURES[name](report, figure)
        if report.is_simulated:
            figure.suptitle("Simulated answers", color="#a40000", fontweight="bold")
        for suffix in formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, dpi=200)
            files[suffix] = buffer.getvalue()
            # The layout costs as much as the drawing, so the other formats reuse it.
            figure.set_layout_engine(None)
    return files


def _compute_rates_and_errors(rows: list[SettingRow]) -> tuple[Floats, Floats]:
    """Return the rates, and the lengths of their error bars (0 for a rate without an interval)."""
    rates = np.array([row["rate"] for row in rows], float)
    bounds = np.array([[row["low"] for row in rows], [row["high"] for row in rows]], float)
    return rates, np.nan_to_num(abs(bounds - rates))


def _shorten_label(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= 40 else f"{label[:24]}…{label[-15:]}"


def draw_forest(report: Report, figure: Figure) -> None:
    rows = report.rated_settings[:MAX_FOREST_ROWS]
    success_labels = [textwrap.fill(format_success(row), width=42) for row in rows]
    row_height = 0.2 + 0.12 * max(text.count("\n") for text in success_labels)
    figure.set_size_inches(WIDTH_INCHES, 1.2 + row_height * len(rows) + 0.25 * report.is_simulated)
    axes = figure.add_subplot()
    y = range(len(rows))
    margin = report.options.margin
    band = axes.axvspan(0.5 - margin / 100, 0.5 + margin / 100, color="0.91", linewidth=0)
    axes.axvline(0.5, color="0.4", linewidth=0.8)
    axes.hlines(y, 0, 1, color="0.88", linewidth=0.5, zorder=1)
    rates, errors = _compute_rates_and_errors(rows)
    filtered = axes.errorbar(
        rates, y, xerr=errors, fmt="o", color=COLOURS[0], markersize=4.5, clip_on=False
    )
    rates = np.array([row["unfiltered"]["rate"] for row in rows])
    (unfiltered,) = axes.plot(rates, y, "|", color="black", markersize=9, zorder=3, clip_on=False)
    axes.set_yticks(y, [_shorten_label(row["setting"]) for row in rows])
    axes.tick_params(axis="y", length=0)
    if any(success_labels):
        right_axis = axes.secondary_yaxis("right")
        right_axis.set_ticks(y, success_labels, fontsize=7.5)
        right_axis.tick_params(length=0)
        right_axis.spines["right"].set_visible(False)
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel=RATE_LABEL)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if len(report.rated_settings) > len(rows):
        axes.set_title(f"The first {len(rows)} of {len(report.rated_settings)} settings")
    labels = ["Rate and 95% interval", "With outlier raters", f"50% ± {margin} points"]
    handles: list[Any] = [filtered, unfiltered, band]
    figure.legend(handles, labels, loc="outside lower center", ncols=3)


def group_panels(report: StudyReport) -> dict[tuple[str, str], Panel]:
    """Group the settings by panel title and goal, then into lines that differ only in strength."""
    panels: dict[tuple[str, str], Panel] = {}
    strengths = {}
    for setting in report.study["settings"]:
        row = report.settings[setting["label"]]
        if row["judgements"] and row["pairs"]:
            line_name, strengths[row["setting"]] = _get_line_and_strength(setting)
            panel = panels.setdefault((_format_panel_title(setting), setting["goal"]), {})
            panel.setdefault(line_name, []).append(row)
            panel[line_name].sort(key=lambda row: strengths[row["setting"]])
    return panels


def _format_panel_title(setting: JsonObject) -> str:
    top = setting.get("top", 5)
    suffix = f" at top-{top}" if setting["goal"] == "untargeted" and top != 5 else ""
    return f"{_shorten_label(format_classifier(setting))}, {setting['goal']}{suffix}"


def _get_line_and_strength(setting: JsonObject) -> tuple[str, float]:
    try:
        default_spec = parse_setting(setting["name"], goal=setting["goal"])
    except AttackError:  # Supplied images, or a plug-in that is not installed.
        return _shorten_label(setting["label"]), 0
    overrides = [
        f"{key} {PurePath(str(setting[key])).name}"
        for key, default in default_spec.dump_options().items()
        if key not in MeasurementSpec.model_fields and setting.get(key, default) != default
    ]
    return ", ".join([default_spec.family, *overrides]), default_spec.strength


def draw_tradeoff(report: StudyReport, figure: Figure) -> None:
    panels = group_panels(report)
    line_names = dict.fromkeys(name for panel in panels.values() for name in panel)
    cycles = zip(line_names, cycle(COLOURS), cycle(MARKERS), cycle(LINE_STYLES))
    styles = {name: {"color": c, "marker": m, "linestyle": line} for name, c, m, line in cycles}
    heights = [3.2 + 0.1 * len(panel) for panel in panels.values()]
    figure.set_size_inches(WIDTH_INCHES, 0.2 + sum(heights))
    subfigures = figure.subfigures(len(panels), squeeze=False, height_ratios=heights)
    for subfigure, ((title, goal), panel) in zip(subfigures.flat, panels.items(), strict=True):
        _draw_panel(subfigure, title, goal == "targeted", panel, styles)


def _draw_panel(
    subfigure: SubFigure, title: str, is_targeted: bool, panel: Panel, styles: dict[str, Any]
) -> None:
    preference, similarity = subfigure.subplots(1, 2, sharex=True)
    # On more points, labels would hide the lines; the legend then lists each line's in order.
    can_label_all = sum(map(len, panel.values())) <= MAX_LABELLED_POINTS
    handles = []
    legend_labels = []
    for name, all_rows in panel.items():
        rows = [row for row in all_rows if is_targeted or row["success"] is not None]
        x = [row["confidence"] if is_targeted else row["success"] for row in rows]
        rates, errors = _compute_rates_and_errors(rows)
        colour = styles[name]["color"]
        preference.errorbar(x, rates, errors, fmt="none", ecolor=colour, alpha=0.3, linewidth=1)
        for axes, y in (
            (preference, rates),
            (similarity, [row["metrics"]["ssim"] for row in rows]),
        ):
            (handle,) = axes.plot(x, y, markersize=4.5, linewidth=1.1, **styles[name])
            for index, row in enumerate(rows):
                if can_label_all or 0 < index == len(rows) - 1:
                    _label_point(axes, row["setting"], (x[index], y[index]), colour)
        handles.append(handle)
        labels = "; ".join(_shorten_label(row["setting"]) for row in all_rows)
        legend_labels.append(textwrap.fill(labels, width=46, max_lines=3, placeholder=" …"))
    preference.axhline(0.5, color="0.6", linewidth=0.8, zorder=0)
    preference.set(ylabel=RATE_LABEL, ylim=(0, None))
    preference.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    similarity.set(ylabel="SSIM", ylim=(None, min(similarity.get_ylim()[1], 1.005)))
    preference.set_title(title, loc="left", fontsize=9, fontweight="bold")
    for axes in (preference, similarity):
        axes.margins(x=0.1)
        axes.set(xlabel="Mean confidence" if is_targeted else "Success rate")
        if is_targeted:
            axes.axvline(0, color="0.6", linewidth=0.8, linestyle=":", zorder=0)
        else:
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    subfigure.legend(
        handles, legend_labels, loc="outside lower center", ncols=2, handlelength=3, fontsize=8
    )


def _label_point(axes: Axes, label: str, point: tuple[Any, Any], colour: str) -> None:
    text = textwrap.fill(_shorten_label(label), width=16)
    axes.annotate(text, point, (4, 3), textcoords="offset points", fontsize=7.5, color=colour)


def draw_rater_scores(report: Report, figure: Figure) -> None:
    outliers = report.analysis.outliers
    # argsort puts the NaN scores of unscored raters last.
    order = np.argsort(outliers.z, kind="stable")[: np.count_nonzero(~np.isnan(outliers.z))]
    is_removed = outliers.removed[order]
    figure.set_size_inches(WIDTH_INCHES, 2.6)
    axes = figure.add_subplot()
    groups = (~is_removed, "Kept", ".", COLOURS[0]), (is_removed, "Removed", "x", COLOURS[1])
    for mask, name, marker, colour in groups:
        ranks = np.flatnonzero(mask) + 1
        scores = outliers.z[order[mask]]
        label = f"{name} ({len(ranks)})"
        axes.plot(ranks, scores, marker, color=colour, label=label, rasterized=len(ranks) > 2000)
    for sign in {"none": (), "upper": (1,)}.get(report.options.rule, (1, -1)):
        axes.axhline(sign * report.options.threshold, color="0.4", linewidth=0.8, linestyle="--")
    axes.set(xlabel="Raters, from least to most often fooled", ylabel="z-score")
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside right upper")


FIGURES: dict[str, Callable[[Any, Figure], None]] = {
    "forest": draw_forest,
    "tradeoff": draw_tradeoff,
    "raters": draw_rater_scores,
}
