from dataclasses import dataclass
from typing import cast

from study.option_ranges import OPTION_RANGES

# Version 1, in whichreal 0.1.0 and 0.2.0, reported only filtered intervals and ignored success.
METHOD_VERSION = 2
RULES = ("two-sd", "upper", "within-setting", "none")


@dataclass(frozen=True)
class Options:
    rule: str = "two-sd"
    threshold: float = cast(float, OPTION_RANGES["outlier_threshold"].default)
    # The equivalence margin: percentage points on either side of 50%.
    margin: int = cast(int, OPTION_RANGES["equivalence_margin"].default)
    # The setting that the others are compared with; empty for all pairs of settings.
    baseline: str = ""
