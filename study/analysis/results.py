"""The result types, with the descriptions of their exported columns. Imports no SciPy."""

import math
from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict


class RateSummary(TypedDict):
    rate: Annotated[
        float | None, "The share of judgements in which the adversarial image was picked as real"
    ]
    low: Annotated[float | None, "The lower end of the 95% interval"]
    high: Annotated[float | None, "The upper end of the 95% interval"]
    raters: Annotated[int, "The number of raters"]
    judgements: Annotated[int, "The number of judgements"]
    photos: int


class SettingSummary(TypedDict):
    rate: Annotated[
        float | None,
        "The share of judgements in which the adversarial image was picked as real, without "
        "outlier raters.",
    ]
    low: Annotated[
        float | None, "The lower end of the 95% interval: the lower of the filtered and unfiltered."
    ]
    high: Annotated[float | None, "The upper end of the 95% interval: the higher of the two."]
    raters: Annotated[int, "The number of raters, without outlier raters."]
    judgements: Annotated[int, "The number of judgements, without outlier raters."]
    photos: int
    verdict: Annotated[
        str,
        "indistinguishable, distinguishable, preferred, inconclusive, no answers, or attack "
        "failed: under half of the judged pairs are successful attacks.",
    ]
    unfiltered: Annotated[RateSummary, "with outlier raters"]
    successful: Annotated[
        NotRequired[RateSummary], "for successful attacks alone, without outlier raters"
    ]
    successful_pair_fraction: NotRequired[float | None]


class RaterRow(TypedDict):
    rater: Annotated[str, "The participant's pseudonym."]
    judgements: Annotated[int, "Their judgements that count."]
    rate: Annotated[float, "Their own preference rate."]
    z: Annotated[float | None, "Their score under the outlier rule."]
    status: Annotated[
        str, "kept, removed, not scored, or spared so that a setting keeps two raters."
    ]


@dataclass(frozen=True)
class Comparison:
    setting: Annotated[str, "The setting's label."]
    against: Annotated[str, "The setting whose rate is subtracted."]
    difference: Annotated[float, "Of the two filtered rates."]
    low: Annotated[
        float,
        "The lower end of its 95% interval, which contains the filtered and the unfiltered one "
        "and is not adjusted for other comparisons.",
    ]
    high: Annotated[float, "The upper end."]
    se: Annotated[float, "The filtered difference's standard error."]
    df: Annotated[float, "The degrees of freedom of its t-test."]
    p: Annotated[float, "Two-sided: the larger of the filtered and the unfiltered test's."]
    p_holm: Annotated[float, "After Holm's correction over all rows of this table."] = math.nan
