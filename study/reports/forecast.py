"""The planner's precision for a study's own design, shown before the study opens."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from study.analysis import planning
from study.analysis.options import Options
from study.analysis.rater_model import Design
from study.models import Study

# Below this probability of the verdict "indistinguishable", a design is underpowered.
MIN_EQUIVALENCE_CHANCE = 0.8
# A larger design is simulated with fewer ratings, because a page waits for the result.
MAX_JUDGEMENTS_PER_SETTING = 5000


class Forecast(NamedTuple):
    text: str
    is_underpowered: bool


def get_design(study: Study) -> Design | None:
    """Return None while the study has no settings, or no photos for main trials."""
    photo_count = study.photos.count() - study.test_drives - study.catch_trial_count
    setting_count = study.settings.count()
    if photo_count < 1 or not setting_count:
        return None
    is_mixed = study.design == Study.Design.MIXED
    return Design(
        setting_count, photo_count, study.ratings_per_pair, study.pairs_per_participant, is_mixed
    )


@lru_cache(256)
def build_forecast(design: Design, options: Options) -> Forecast:
    max_ratings = max(1, MAX_JUDGEMENTS_PER_SETTING // design.photo_count)
    ratings = min(design.ratings_per_pair, max_ratings, planning.get_max_ratings(design))
    if not ratings:
        return Forecast("This design is larger than the planner can simulate.", False)
    assumptions = planning.Assumptions(options=options)
    plan = planning.build_plan(replace(design, ratings_per_pair=ratings), assumptions)
    if plan.width is None:
        text = (
            "This design gives a setting only one rater or one photo, so its rate will have no "
            "interval and no verdict."
        )
        return Forecast(text, True)
    text = (
        f"Expect a 95% interval of ± {50 * plan.width:.1f} points around each setting's rate. "
        "An attack that nobody can see would be called “indistinguishable” "
        f"(within {options.margin} points of 50%) in {plan.equivalence_chance:.0%} of such studies."
    )
    if ratings < design.ratings_per_pair:
        text += f" That is for {ratings} rating(s) a pair; your design will do better."
    return Forecast(text, plan.equivalence_chance < MIN_EQUIVALENCE_CHANCE)
