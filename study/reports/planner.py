"""The planner's form and result table, for the admin and the command line."""

from dataclasses import replace
from typing import Any

from django import forms

from study.analysis import planning
from study.analysis.options import Options
from study.analysis.rater_model import RATER_SPREADS, Design, compute_limit_width
from study.errors import StudyError
from study.models import Study
from study.option_ranges import OPTION_RANGES, OptionRange

MAX_OTHER_TRIALS = OPTION_RANGES["test_drives"].maximum + OPTION_RANGES["catch_trials"].maximum


def _make_field(limits: OptionRange, help_text: str, field_type: Any = forms.IntegerField) -> Any:
    default, minimum, maximum = limits
    return field_type(initial=default, min_value=minimum, max_value=maximum, help_text=help_text)


def get_plan_values(study: Study, design: Design) -> dict[str, int]:
    """Return the values of `PlanForm` for `study`, whose design is `design`."""
    return {
        "setting_count": design.setting_count,
        "photos": design.photo_count,
        "ratings_per_pair": design.ratings_per_pair,
        "pairs_per_participant": design.pairs_per_participant,
        "other_trials": study.test_drives + study.catch_trial_count,
        "exposure_ms": study.exposure_ms,
        "margin": study.equivalence_margin,
    }


class PlanForm(forms.Form):
    setting_count = _make_field(OptionRange(5, 1, 1000), "How many attack settings.")
    photos = _make_field(OptionRange(100, 2, 10_000), "Those for main trials.")
    ratings_per_pair = _make_field(OPTION_RANGES["ratings_per_pair"], "The quota of each pair.")
    pairs_per_participant = _make_field(OPTION_RANGES["pairs_per_participant"], "Main trials.")
    other_trials = _make_field(OptionRange(5, 0, MAX_OTHER_TRIALS), "Test drives and catch trials.")
    exposure_ms = _make_field(OPTION_RANGES["exposure_ms"], "How long each pair is shown.")
    hourly_rate = _make_field(OptionRange(12, 0, 1e6), "Pay, in any currency.", forms.FloatField)
    expected_rate = _make_field(
        OptionRange(50, 1, 99), "In percent; intervals are widest at 50%.", forms.FloatField
    )
    margin = _make_field(
        OPTION_RANGES["equivalence_margin"],
        "Points either side of 50% that count as indistinguishable.",
    )
    precision = _make_field(
        OptionRange(7, 0.5, 50), "The wanted 95% interval, as ± points.", forms.FloatField
    )
    rater_spread = forms.ChoiceField(
        choices=[(name, name) for name in RATER_SPREADS],
        initial="typical",
        help_text="How much raters differ: low, typical or high.",
    )

    def build_table(self) -> list[list[str]]:
        """Return the rows that compare both designs. Raise StudyError for an invalid field."""
        for name, errors in self.errors.items():
            raise StudyError(f"{name.replace('_', ' ').capitalize()}: {errors[0]}")
        values = self.cleaned_data
        assumptions = planning.Assumptions(
            hourly_rate=values["hourly_rate"],
            exposure_ms=values["exposure_ms"],
            other_trials=values["other_trials"],
            expected_rate=values["expected_rate"] / 100,
            rater_spread=values["rater_spread"],
            options=Options(margin=values["margin"]),
        )
        counts = (values["ratings_per_pair"], values["pairs_per_participant"])
        design = Design(values["setting_count"], values["photos"], *counts, is_mixed=False)
        one_setting = _format_plan(design, assumptions, values["precision"])
        mixed = _format_plan(replace(design, is_mixed=True), assumptions, values["precision"])
        rows = [[heading, one_setting[heading], mixed[heading]] for heading in one_setting]
        return [["", "One setting", "Mixed"], *rows]


def _format_plan(
    design: Design, assumptions: planning.Assumptions, points: float
) -> dict[str, str]:
    """Return the cells of `design` by heading. `points` is the requested interval half-width."""
    plan = planning.build_plan(design, assumptions)
    width = points / 50
    smallest = planning.find_smallest_plan(design, assumptions, width)
    rater_spread = RATER_SPREADS[assumptions.rater_spread]
    if smallest:
        ratings = str(smallest.design.ratings_per_pair)
    elif compute_limit_width(design.photo_count, assumptions.expected_rate, rater_spread) > width:
        ratings = "needs more photos"
    else:
        ratings = f"over {planning.get_max_ratings(design):,}, the planner's limit"
    return {
        "Participants": f"{design.participant_count:,}",
        "Minutes each": f"{plan.minutes:.1f}",
        "Pay in all": f"{plan.cost:,.0f}",
        "95% interval, ± points": f"{50 * plan.width:.1f}" if plan.width else "too few raters",
        "Chance of showing equivalence, if true": f"{plan.equivalence_chance:.0%}",
        f"For ± {points:g} points: ratings a pair": ratings,
        "… participants": f"{smallest.design.participant_count:,}" if smallest else "–",
        "… pay in all": f"{smallest.cost:,.0f}" if smallest else "–",
    }
