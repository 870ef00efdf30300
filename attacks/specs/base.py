"""The two kinds of setting: an attack (`Spec`), and supplied images (`MeasurementSpec`)."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from attacks.specs.model_names import DEFAULT_MODEL, ModelName

SUPPLIED = "supplied"


class SettingSpec(BaseModel):
    """The parameters of every setting: the classifier, and the goal that defines success."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: ModelName = Field(
        DEFAULT_MODEL,
        description="The classifier under attack: an ImageNet-1k model of timm or torchvision.",
    )
    checkpoint: str = Field(
        "", description="The path, on the worker, of weights to use in place of the published ones."
    )
    goal: Literal["targeted", "untargeted"] = Field(
        "targeted",
        description="Make the photo's target the top class, or move its true class out of the "
        "top k.",
    )
    top: int = Field(
        5,
        ge=1,
        le=5,
        description="The k of top-k: an untargeted attack succeeds once the true class is not "
        "among the k largest logits.",
    )
    measure_planes: bool = Field(
        False, description="Also record the ℓ∞ quantile distance on VGG16's three planes."
    )

    @property
    @abstractmethod
    def name(self) -> str:
        """The setting's name, such as `BIM4`."""

    def dump_options(self) -> dict[str, Any]:
        """Return, as JSON data, every parameter that `name` does not encode."""
        return self.model_dump(mode="json", exclude={"strength"})


class MeasurementSpec(SettingSpec):
    """Images made elsewhere, which are measured and shown exactly as they are."""

    @property
    def name(self) -> str:
        return SUPPLIED


class Spec(SettingSpec):
    """The parameters of an attack that generates the adversarial images."""

    family: ClassVar[str]
    example: ClassVar[str]
    # The dotted path of the `Attack` subclass, so that reading a spec never imports torch.
    implementation: ClassVar[str]
    # The cost of one step without the classifier, in units of one step of ResNet50.
    step_overhead: ClassVar[float] = 0

    strength: float
    steps: int = Field(
        200, ge=1, le=100_000, description="The maximum number of steps for each photo."
    )

    @property
    def name(self) -> str:
        is_default = self.strength == type(self).model_fields["strength"].default
        return self.family if is_default else f"{self.family}{self.strength:g}"

    @property
    def step_count(self) -> int:
        return self.steps

    def estimate_step_cost(self, classifier_cost: float) -> float:
        """Return the cost of one step. Both costs are in units of one step of ResNet50."""
        return classifier_cost + self.step_overhead
