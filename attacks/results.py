"""The results of an attack and of a defence for one pair, and the progress callback."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from attacks.metrics import CORE_METRIC_NAMES, METRICS

# Called with the name of the stage and its completed fraction. An exception cancels the work.
Progress = Callable[[str, float], None]


def ignore_progress(stage: str, progress_fraction: float) -> None:
    """Do nothing: this is the default `Progress`."""


def get_result_columns() -> list[str]:
    """Return the keys of `Result.to_row`, in column order."""
    return [
        "label",
        "target",
        "prediction",
        "confidence",
        "success",
        "real_prediction",
        "already_fooled",
        *METRICS,
        "seconds",
        "bound_use",
    ]


@dataclass(frozen=True)
class Result:
    """One adversarial image. Every value is measured in float32 on the decoded `png`."""

    png: bytes
    label: int
    target: int | None
    prediction: int
    confidence: float
    real_prediction: int
    real_confidence: float
    ssim: float
    l2: float
    linf: int
    seconds: float
    # Values that are specific to the attack, such as D²B's `bound_use`.
    details: dict[str, Any]
    # The metrics that have no field, by name.
    extra_metrics: dict[str, float] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in CORE_METRIC_NAMES} | self.extra_metrics

    @property
    def success(self) -> bool:
        return self.confidence > 0

    @property
    def bound_use(self) -> float | None:
        """For D²B, the largest plane distance divided by its ε. Above 1 the bound is violated."""
        return self.details.get("bound_use")

    @property
    def already_fooled(self) -> bool:
        """Whether the real image meets the goal, in which case `success` is not the attack's."""
        return self.real_confidence > 0

    def to_row(self) -> dict[str, Any]:
        """Return the values that are stored and exported, keyed by `get_result_columns()`."""
        return {
            name: self.metrics.get(name) if name in METRICS else getattr(self, name)
            for name in get_result_columns()
        }


@dataclass(frozen=True)
class DefenceResult:
    """One pair under a defence. Both flags are None for a transfer, which has no detector."""

    # The adversarial image still meets the goal, and no detector flagged it.
    success: bool
    # The real image meets the goal under this defence.
    already_fooled: bool
    flagged: bool | None
    real_flagged: bool | None
