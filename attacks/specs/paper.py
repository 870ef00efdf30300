"""The paper's 41 settings, reconstructed from its figures."""

from typing import Any

from attacks.specs.base import Spec
from attacks.specs.registry import parse_setting

ROBUST_MODEL = "resnet152.tv_in1k"
MISSING_CHECKPOINT_WARNING = (
    "25 of the paper's 41 settings need an adversarially trained classifier, and were left out. "
    "Give its checkpoint to add them."
)
D2B_SETTING_NAMES = ["D2B10", "D2B20", "D2B30", "D2B40", "D2B50"]
# These run on both the standard and the robust classifier.
COMMON_SETTING_NAMES = [
    *["BIM1", "BIM2", "BIM4", "BIM8"],
    *D2B_SETTING_NAMES,
    *["HC0.8", "HC0.1", "FS1", "FS2"],
]


def build_paper_settings(checkpoint: str = "", robust_model: str = ROBUST_MODEL) -> dict[str, Spec]:
    """Return the specs by label. Without `checkpoint`, omit those that need `robust_model`."""
    specs = _parse_settings([*COMMON_SETTING_NAMES, "Sparse", "SM500", "SM1000"])
    if not checkpoint:
        return specs
    robust_options = {"goal": "untargeted", "model": robust_model, "checkpoint": checkpoint}
    specs |= _parse_settings([*COMMON_SETTING_NAMES, "SM50", "SM500"], " robust", **robust_options)
    specs |= _parse_settings(
        D2B_SETTING_NAMES, " robust, min-max", bound="min-max", **robust_options
    )
    specs |= _parse_settings(
        D2B_SETTING_NAMES,
        " robust planes",
        goal="untargeted",
        reference=robust_model,
        reference_checkpoint=checkpoint,
    )
    return specs


def _parse_settings(names: list[str], label_suffix: str = "", **options: Any) -> dict[str, Spec]:
    return {name + label_suffix: parse_setting(name, **options) for name in names}
