"""How often the 95% intervals cover the true rate, in simulated studies."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.common import print_rows
from study.analysis.judgements import Floats, Judgements
from study.analysis.options import Options
from study.analysis.planning import Assumptions, build_plan
from study.analysis.rater_model import RATER_SPREADS, Design, add_sharp_raters, simulate_choices
from study.analysis.rates import Rate
from study.analysis.summary import Analysis

PAPER_RATES = np.resize([0.05, 0.25, 0.5], 41)
# How often a sharp rater chooses the adversarial image.
SHARP_RATE = 0.03
RESAMPLE_COUNT = 400


@dataclass(frozen=True)
class Scenario:
    name: str
    design: Design
    # For each setting, of the raters who are not sharp.
    rates: Floats
    study_count: int
    rater_spread: str = "typical"
    sharp_count: int = 0


SCENARIOS = [
    Scenario("The paper's, one setting", Design(41, 100, 3, 50, False), PAPER_RATES, 400),
    Scenario("The paper's, mixed", Design(41, 100, 3, 50, True), PAPER_RATES, 400),
    *(
        Scenario("200 raters, 500 photos", Design(1, 500, 20, 50, False), np.array([rate]), 4000)
        for rate in (0.05, 0.25, 0.5)
    ),
    *(
        Scenario(
            f"6 sharp raters of 40, {spread} spread",
            Design(1, 100, 20, 50, False),
            np.array([0.5]),
            4000,
            spread,
            sharp_count=6,
        )
        for spread in ("low", "typical")
    ),
]


def compute_pooled_interval(table: Judgements) -> tuple[float, float]:
    """Return the Wald interval, which treats all judgements as independent."""
    rate = float(table.choice.mean())
    half_width = 1.96 * math.sqrt(rate * (1 - rate) / len(table))
    return rate - half_width, rate + half_width


def bootstrap_raters(table: Judgements, rng: np.random.Generator) -> tuple[float, float]:
    """Return the percentile interval over resamples of the raters."""
    _, rater = np.unique(table.rater, return_inverse=True)
    chosen_counts = np.bincount(rater, table.choice)
    trial_counts = np.bincount(rater)
    samples = rng.integers(len(trial_counts), size=(RESAMPLE_COUNT, len(trial_counts)))
    rates = chosen_counts[samples].sum(1) / trial_counts[samples].sum(1)
    low, high = np.percentile(rates, [2.5, 97.5])
    return low, high


def simulate_rates(scenario: Scenario, rng: np.random.Generator) -> Iterator[tuple[float, Rate]]:
    """Yield the true and the filtered rate of each setting of each simulated study."""
    design = scenario.design
    spread = RATER_SPREADS[scenario.rater_spread]
    sharp_fraction = scenario.sharp_count / design.participant_count
    true_rates = scenario.rates + sharp_fraction * (SHARP_RATE - scenario.rates)
    for _ in range(scenario.study_count):
        table = simulate_choices(design.build_layout(rng), scenario.rates, spread, rng)
        table = add_sharp_raters(table, scenario.sharp_count, SHARP_RATE, rng)
        yield from zip(true_rates.tolist(), Analysis(table, Options()).rates.values(), strict=True)


def measure_rate(true_rate: float, rate: Rate, rng: np.random.Generator) -> dict[str, float]:
    filtered_alone = rate.copy_filtered_alone()
    interval = rate.compute_interval()
    filtered_interval = filtered_alone.compute_interval()
    if interval is None or filtered_interval is None:
        raise ValueError("A scenario needs at least two raters and two photos per setting.")
    intervals = {
        "whichreal": interval,
        "filtered alone": filtered_interval,
        "pooled": compute_pooled_interval(rate.table),
        "rater bootstrap": bootstrap_raters(rate.table, rng),
    }
    return {
        **{name: low <= true_rate <= high for name, (low, high) in intervals.items()},
        "indistinguishable": rate.decide_verdict(Options.margin) == "indistinguishable",
        "by filtered alone": filtered_alone.decide_verdict(Options.margin) == "indistinguishable",
        "width": interval[1] - interval[0],
    }


def measure_scenario(scenario: Scenario) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    metrics_by_rate = defaultdict(list)
    for true_rate, rate in simulate_rates(scenario, rng):
        metrics_by_rate[true_rate].append(measure_rate(true_rate, rate, rng))
    for true_rate, rows in metrics_by_rate.items():
        assumptions = Assumptions(expected_rate=true_rate, rater_spread=scenario.rater_spread)
        planned_width = build_plan(scenario.design, assumptions).width
        yield {
            "study": scenario.name,
            "true rate": true_rate,
            **{name: 100 * fmean(row[name] for row in rows) for name in rows[0]},
            "planner's width": planned_width and 100 * planned_width,
        }


if __name__ == "__main__":
    print_rows(row for scenario in SCENARIOS for row in measure_scenario(scenario))
