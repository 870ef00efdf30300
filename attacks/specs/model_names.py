"""Model names: timm's `ARCHITECTURE[.TAG]`, or `torchvision.ARCHITECTURE[.WEIGHTS]`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

DEFAULT_MODEL = "resnet50.tv_in1k"
DEFAULT_REFERENCE = "vgg16.tv_in1k"
TORCHVISION_PREFIX = "torchvision."
MAX_MODEL_NAME_LENGTH = 100


def is_valid_model_name(name: str) -> bool:
    return len(name) <= MAX_MODEL_NAME_LENGTH and bool(re.fullmatch(r"[\w.-]+", name))


def split_model_name(name: str) -> tuple[str, str]:
    """Return the architecture, and the tag of its weights or an empty string."""
    architecture, _, tag = name.removeprefix(TORCHVISION_PREFIX).partition(".")
    return architecture, tag


def parse_architecture(model_name: str) -> str:
    """Return `resnet50` for `resnet50.tv_in1k` and for `torchvision.resnet50.IMAGENET1K_V2`."""
    return split_model_name(model_name)[0]


def _validate_model_name(name: str) -> str:
    if not is_valid_model_name(name):
        raise ValueError(
            f"A model's name has only letters, digits, '.', '_' and '-', as in {DEFAULT_MODEL}"
        )
    return name


ModelName = Annotated[
    str, Field(max_length=MAX_MODEL_NAME_LENGTH), AfterValidator(_validate_model_name)
]
