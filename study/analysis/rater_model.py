"""The rater model: P(the adversarial image is chosen) = Φ(setting + rater + photo)."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from study.analysis.judgements import Floats, Indices, Judgements

# Standard deviations on the probit scale.
RATER_SPREADS = {"low": 0.28, "typical": 0.45, "high": 0.68}
PHOTO_SPREAD = 0.55
# The fraction of each variance that is common to all settings.
RATER_SHARED_FRACTION = 0.85
PHOTO_SHARED_FRACTION = 0.70
QUADRATURE_POINT_COUNT = 40


@dataclass(frozen=True)
class Design:
    setting_count: int
    # Only the photos of main trials.
    photo_count: int
    ratings_per_pair: int
    pairs_per_participant: int
    is_mixed: bool

    @property
    def trials_per_participant(self) -> int:
        return min(self.pairs_per_participant, self.photo_count)

    @property
    def participant_count(self) -> int:
        ratings_per_setting = self.photo_count * self.ratings_per_pair
        if self.is_mixed:
            return math.ceil(self.setting_count * ratings_per_setting / self.trials_per_participant)
        return self.setting_count * math.ceil(ratings_per_setting / self.trials_per_participant)

    def build_layout(self, rng: np.random.Generator) -> Judgements:
        """Assign pairs to raters by cycling through the photos, so that nobody sees one twice."""
        ratings_per_setting = self.photo_count * self.ratings_per_pair
        index = np.arange(self.setting_count * ratings_per_setting)
        cycle, image = np.divmod(index, self.photo_count)
        if self.is_mixed:
            rater = index // self.trials_per_participant
            cycle_settings = np.arange(cycle[-1] + 1) % self.setting_count
            settings_by_photo = rng.permuted(np.tile(cycle_settings, (self.photo_count, 1)), axis=1)
            setting = settings_by_photo[image, cycle]
        else:
            setting, offset = np.divmod(index, ratings_per_setting)
            first_rater = setting * (self.participant_count // self.setting_count)
            rater = first_rater + offset // self.trials_per_participant
        raters = [f"r{number:06}" for number in range(self.participant_count)]
        settings = [f"s{number:06}" for number in range(self.setting_count)]
        images = [f"i{number:06}" for number in range(self.photo_count)]
        return Judgements(raters, settings, images, rater, setting, image, np.zeros(len(index)))


def simulate_choices(
    layout: Judgements, rates: Floats, rater_spread: float, rng: np.random.Generator
) -> Judgements:
    """Return `layout` with random choices. `rates` holds each setting's true preference rate."""

    def draw_effects(member: Indices, spread: float, shared_fraction: float) -> Floats:
        _, cell = np.unique(member * len(rates) + layout.setting, return_inverse=True)
        shared = rng.normal(0, spread * math.sqrt(shared_fraction), member.max() + 1)
        specific = rng.normal(0, spread * math.sqrt(1 - shared_fraction), cell.max() + 1)
        return np.asarray(shared[member] + specific[cell])

    setting_effects = ndtri(rates) * math.sqrt(1 + rater_spread**2 + PHOTO_SPREAD**2)
    probits = (
        setting_effects[layout.setting]
        + draw_effects(layout.rater, rater_spread, RATER_SHARED_FRACTION)
        + draw_effects(layout.image, PHOTO_SPREAD, PHOTO_SHARED_FRACTION)
    )
    return replace(layout, choice=(probits > rng.normal(size=len(layout))).astype(np.float64))


def add_sharp_raters(
    table: Judgements, rater_count: int, rate: float, rng: np.random.Generator
) -> Judgements:
    """Return `table` with the first `rater_count` raters choosing at `rate`, whatever the pair."""
    sharp_choices = rng.random(len(table)) < rate
    return replace(table, choice=np.where(table.rater < rater_count, sharp_choices, table.choice))


def compute_limit_width(photo_count: int, rate: float, rater_spread: float) -> float:
    """Return the width of the 95% Wilson interval with unlimited raters of `photo_count` photos."""
    effects, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINT_COUNT)
    setting_effect = ndtri(rate) * math.sqrt(1 + rater_spread**2 + PHOTO_SPREAD**2)
    photo_rates = ndtr((setting_effect + PHOTO_SPREAD * effects) / math.sqrt(1 + rater_spread**2))
    variance = float(np.average((photo_rates - rate) ** 2, weights=weights)) / photo_count
    quantile = float(stdtrit(photo_count - 1, 0.975))
    shrinkage = quantile**2 * variance / (rate * (1 - rate))
    return 2 * math.sqrt(quantile**2 * variance + shrinkage**2 / 4) / (1 + shrinkage)
