"""The default and limits of each numeric study option, for the model, planner and commands."""

from typing import NamedTuple


class OptionRange(NamedTuple):
    default: float | None
    minimum: float
    maximum: float


OPTION_RANGES = {
    "exposure_ms": OptionRange(5000, 50, 60_000),
    "test_drives": OptionRange(5, 0, 50),
    "pairs_per_participant": OptionRange(50, 1, 1000),
    "ratings_per_pair": OptionRange(3, 1, 1000),
    "display_px": OptionRange(448, 112, 2048),
    "break_every": OptionRange(0, 0, 1000),
    "seed": OptionRange(0, 0, 2**31 - 1),
    "catch_trials": OptionRange(None, 0, 20),
    "catch_misses_allowed": OptionRange(0, 0, 20),
    "same_side_percent": OptionRange(90, 60, 100),
    "interruptions_allowed": OptionRange(5, 0, 1000),
    "outlier_threshold": OptionRange(2.0, 0.5, 10.0),
    "equivalence_margin": OptionRange(10, 1, 49),
}
