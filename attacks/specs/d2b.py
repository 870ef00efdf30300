from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from attacks.specs.base import Spec
from attacks.specs.model_names import DEFAULT_REFERENCE, ModelName

# The barrier solver's bisection for its step size: the rounds, and the steps in each.
STEP_SEARCH_ROUNDS = 8
PROBE_STEPS = 100
# The cost of one of the barrier solver's float32 steps, relative to one of the fast solver's.
BARRIER_STEP_COST = 2
DEFAULT_STEPS_BY_SOLVER = {"barrier": 1500, "clipping": 1000, "two-step": 1000}


class D2B(Spec):
    """Deep distribution bound: no neuron of a reference model may change by more than a bound."""

    family = "D2B"
    example = "D2B30"
    implementation = "attacks.engine.methods.d2b.attack.D2bAttack"
    step_overhead = 2.2

    strength: float = Field(
        gt=0, le=100, description="ε, the largest change of a neuron, in percent of 'scale'."
    )
    scale: Literal["BIM4", "absolute"] = Field(
        "BIM4",
        description="The unit of ε: the largest change that BIM4 causes on each plane, or "
        "(absolute) 1, so that D2B5 means ε = 0.05.",
    )
    bound: Literal["quantile", "min-max"] = Field(
        "quantile",
        description="Measure a neuron's change in quantiles, or as a fraction of its range.",
    )
    reference: ModelName = Field(
        DEFAULT_REFERENCE, description="The model that holds the planes: VGG16 or a plain ResNet."
    )
    reference_checkpoint: str = Field(
        "",
        description="The path, on the worker, of weights to use in place of the reference "
        "model's published ones.",
    )
    planes: str = Field(
        "",
        description="The layers whose neurons are bounded, such as 'conv1_2, conv2_2' or "
        "'layer2.3'. Empty for the reference model's default three.",
    )
    smoothing: float = Field(
        10, ge=0, description="The weight of the feature smoothing loss; 0 turns it off."
    )
    solver: Literal["fast", "barrier", "clipping", "two-step"] = Field(
        "fast",
        description="The optimiser. barrier is the paper's; clipping and two-step are the "
        "paper's baselines, which violate the bound.",
    )
    barrier: Literal["polynomial", "linear"] = Field(
        "polynomial", description="The barrier function of the barrier solver."
    )
    step_size: float = Field(
        0,
        ge=0,
        le=255,
        description="The size of a sign step in grey levels, for every solver but fast. "
        "0 chooses it as the paper does.",
    )

    @model_validator(mode="before")
    @classmethod
    def _set_default_steps(cls, options: dict[str, Any]) -> dict[str, Any]:
        steps = DEFAULT_STEPS_BY_SOLVER.get(str(options.get("solver")))
        return {"steps": steps} | options if steps else options

    @field_validator("planes", mode="before")
    @classmethod
    def _join_planes(cls, planes: Any) -> Any:
        return ", ".join(map(str, planes)) if isinstance(planes, list) else planes

    @model_validator(mode="after")
    def _check_solver(self) -> "D2B":
        if self.solver in ("clipping", "two-step") and (
            self.reference != self.model or self.reference_checkpoint or "resne" not in self.model
        ):
            raise ValueError(
                f"the {self.solver} solver needs one ResNet as both model and reference"
            )
        if self.barrier == "linear" and self.solver != "barrier":
            raise ValueError("a linear barrier needs the barrier solver")
        if self.step_size and self.solver == "fast":
            raise ValueError("the fast solver chooses its own step size; remove step_size")
        return self

    def estimate_step_cost(self, classifier_cost: float) -> float:
        cost = super().estimate_step_cost(classifier_cost)
        if self.solver != "barrier":
            return cost
        probe_steps = 0 if self.step_size else STEP_SEARCH_ROUNDS * PROBE_STEPS
        return BARRIER_STEP_COST * cost * (1 + probe_steps / self.steps)

    @property
    def plane_names(self) -> tuple[str, ...]:
        return tuple(self.planes.lower().replace(",", " ").split())
