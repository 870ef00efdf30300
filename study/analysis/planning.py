"""The cost and precision of a design, estimated by simulating its analysis."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import lru_cache
from statistics import fmean

import numpy as np

from study.analysis.durations import estimate_minutes
from study.analysis.options import Options
from study.analysis.rater_model import RATER_SPREADS, Design, simulate_choices
from study.analysis.summary import Analysis
from study.errors import StudyError

# In total, over all simulated studies.
SIMULATED_SETTING_COUNT = 300
# The settings of a study share raters and photos, so a few studies would give a noisy mean. This
# many are simulated, as long as they have at most MAX_EXTRA_JUDGEMENTS in all.
MIN_STUDY_COUNT = 30
MAX_EXTRA_JUDGEMENTS = 400_000
MAX_JUDGEMENTS = 2_000_000
MAX_JUDGEMENTS_PER_SETTING = 20_000


@dataclass(frozen=True)
class Assumptions:
    hourly_rate: float = 12
    exposure_ms: int = 5000
    # Test drives and catch trials.
    other_trials: int = 5
    # Intervals are widest at 50%.
    expected_rate: float = 0.5
    rater_spread: str = "typical"
    options: Options = field(default_factory=Options)


@dataclass(frozen=True)
class Plan:
    design: Design
    minutes: float
    # The participants' pay, without a recruiter's fee and without excluded runs.
    cost: float
    # The full width of the 95% interval. None if a single rater or photo allows no interval.
    width: float | None
    # The probability of the verdict "indistinguishable" when the true rate is 50%.
    equivalence_chance: float


def build_plan(design: Design, assumptions: Assumptions) -> Plan:
    if design.ratings_per_pair > get_max_ratings(design):
        raise StudyError(
            f"The planner takes up to {MAX_JUDGEMENTS_PER_SETTING:,} judgements per setting and "
            f"{MAX_JUDGEMENTS:,} in total. Reduce the settings, photos or ratings per pair."
        )
    trial_count = design.trials_per_participant + assumptions.other_trials
    minutes = estimate_minutes(trial_count, assumptions.exposure_ms)
    cost = design.participant_count * minutes / 60 * assumptions.hourly_rate
    width, _ = _simulate_studies(design, assumptions)
    _, equivalence_chance = _simulate_studies(design, replace(assumptions, expected_rate=0.5))
    return Plan(design, minutes, cost, width, equivalence_chance)


def find_smallest_plan(design: Design, assumptions: Assumptions, width: float) -> Plan | None:
    """Return the plan with the fewest ratings per pair that reaches `width`, if any does."""

    def is_precise(ratings: int) -> bool:
        actual_width, _ = _simulate_studies(replace(design, ratings_per_pair=ratings), assumptions)
        return (actual_width or 1) <= width

    max_ratings = get_max_ratings(design)
    upper_bound = 1
    while not is_precise(upper_bound):
        if upper_bound >= max_ratings:
            return None
        upper_bound = min(2 * upper_bound, max_ratings)
    ratings = bisect_left(range(upper_bound), True, lo=upper_bound // 2 + 1, key=is_precise)
    return build_plan(replace(design, ratings_per_pair=ratings), assumptions)


def get_max_ratings(design: Design) -> int:
    max_judgements = min(MAX_JUDGEMENTS_PER_SETTING, MAX_JUDGEMENTS // design.setting_count)
    return max_judgements // design.photo_count


@lru_cache(256)
def _simulate_studies(design: Design, assumptions: Assumptions) -> tuple[float | None, float]:
    """Return the interval's mean width, and the fraction of settings called indistinguishable.

    Whole studies are simulated, because the outlier rule pools the settings.
    """
    rng = np.random.default_rng(0)
    layout = design.build_layout(rng)
    true_rates = np.full(design.setting_count, assumptions.expected_rate)
    study_count = max(
        math.ceil(SIMULATED_SETTING_COUNT / design.setting_count),
        min(MIN_STUDY_COUNT, MAX_EXTRA_JUDGEMENTS // len(layout)),
    )
    widths = []
    verdicts = []
    for _ in range(study_count):
        table = simulate_choices(layout, true_rates, RATER_SPREADS[assumptions.rater_spread], rng)
        for rate in Analysis(table, assumptions.options).rates.values():
            verdicts.append(rate.decide_verdict(assumptions.options.margin))
            if interval := rate.compute_interval():
                widths.append(interval[1] - interval[0])
    return fmean(widths) if widths else None, verdicts.count("indistinguishable") / len(verdicts)
