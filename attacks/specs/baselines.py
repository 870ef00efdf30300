"""The five attacks that the paper compares D²B with."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from attacks.specs.base import Spec

OutputMode = Annotated[
    Literal["change", "plain"],
    Field(
        description="Add the change in the network's output to the photo, "
        "or show that output itself, as the published attack does."
    ),
]


class BIM(Spec):
    """The basic iterative method: no pixel may change by more than a bound."""

    family = "BIM"
    example = "BIM4"
    implementation = "attacks.engine.methods.bim.BimAttack"

    strength: float = Field(
        ge=0.4, le=100, description="The largest change of a pixel, in percent of 255."
    )

    @property
    def grey_levels(self) -> int:
        return int(self.strength * 255 / 100)


class HotCold(Spec):
    """Hot/cold: the most confident image along one direction that keeps a minimum SSIM."""

    family = "HC"
    example = "HC0.8"
    implementation = "attacks.engine.methods.hot_cold.HotColdAttack"

    strength: float = Field(gt=0, lt=1, description="The minimum SSIM with the real image.")
    steps: int = Field(
        32, ge=1, le=1000, description="The number of distances that the line search evaluates."
    )

    def estimate_step_cost(self, classifier_cost: float) -> float:
        # Only the first step has a backward pass.
        return 0.65 * classifier_cost


class Sparse(Spec):
    """Sparse: a few pixels get lighter or darker, the more so where the photo has texture."""

    family = "Sparse"
    example = "Sparse"
    implementation = "attacks.engine.methods.sparse.SparseAttack"
    step_overhead = 0.1

    strength: float = Field(
        5, ge=0.01, le=100, description="The percent of pixels that may change."
    )
    kappa: float = Field(
        0.8,
        gt=0,
        le=10,
        description="A pixel's largest relative change, as a multiple of its σ (the square root "
        "of the local standard deviation).",
    )


class FeatureSpace(Spec):
    """Feature space: the style changes, as the mean and SD of each channel of a VGG16 layer."""

    family = "FS"
    example = "FS1"
    implementation = "attacks.engine.methods.feature_space.FeatureSpaceAttack"

    strength: int = Field(ge=1, le=2, description="The layer: 1 for relu2_1, 2 for relu3_1.")
    factor: float = Field(
        2,
        ge=1,
        le=10,
        description="The largest factor by which a channel's mean or SD may grow or shrink. "
        "The default is 1.5 if untargeted.",
    )
    output: OutputMode = "change"
    decoder: str = Field(
        "", description="The path, on the worker, of a decoder that 'whichreal train' wrote."
    )

    @model_validator(mode="before")
    @classmethod
    def _set_default_factor(cls, options: dict[str, Any]) -> dict[str, Any]:
        if options.get("goal") == "untargeted":
            return {"factor": 1.5} | options
        return options

    def estimate_step_cost(self, classifier_cost: float) -> float:
        return classifier_cost + 0.8 + 0.5 * self.strength


class Semantic(Spec):
    """Semantic (cAdv): the colours change, through the hints that a colouriser is given."""

    family = "SM"
    example = "SM500"
    implementation = "attacks.engine.methods.semantic.SemanticAttack"
    step_overhead = 1

    strength: int = Field(
        ge=1, le=100_000, description="The number of Adam steps at the learning rate 'rate'."
    )
    steps: int = Field(
        0,
        ge=0,
        le=100_000,
        description="The number of Adam steps to take instead, with the learning rate multiplied "
        "by strength / steps. 0 takes 'strength' steps.",
    )
    rate: float = Field(1e-4, gt=0, le=1, description="Adam's learning rate.")
    output: OutputMode = "change"
    colouriser: str = Field(
        "",
        description="The path, on the worker, of Zhang et al.'s checkpoint, "
        "or of one that 'whichreal train' wrote.",
    )

    @property
    def step_count(self) -> int:
        return self.steps or self.strength

    @property
    def learning_rate(self) -> float:
        return self.rate * (self.strength / self.step_count)
