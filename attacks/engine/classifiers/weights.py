"""A timm model's weights: from the Hugging Face hub, or from a user's checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from timm.models import PretrainedCfg
from torch import nn

from attacks.classes import CLASS_COUNT
from attacks.engine.classifiers.checkpoints import Checkpoint
from attacks.engine.classifiers.normaliser import InputNormaliser
from attacks.errors import AttackError

HUB_FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class TimmWeights:
    model: str
    checkpoint: Checkpoint

    @classmethod
    def from_name(cls, model: str, checkpoint: str = "") -> "TimmWeights":
        """Use the file at the path `checkpoint`, or if that is empty, the published weights."""
        repository = str(_get_pretrained_config(model).hf_hub_id)
        if checkpoint:
            return cls(model, Checkpoint.from_path(checkpoint))
        return cls(model, _fetch_published_checkpoint(model, repository))

    @property
    def sha256(self) -> str:
        return self.checkpoint.sha256

    @property
    def input_size(self) -> tuple[int, ...]:
        return tuple(_get_pretrained_config(self.model).input_size[1:])

    @property
    def class_count(self) -> int:
        return _get_pretrained_config(self.model).num_classes

    def build_normaliser(self, device: torch.device) -> InputNormaliser:
        config = _get_pretrained_config(self.model)
        return self.checkpoint.build_normaliser(config.mean, config.std, device)

    def load_into(self, module: nn.Module, require_all_keys: bool = True) -> None:
        self.checkpoint.load_into(module, self.model, require_all_keys)

    def build_model(self) -> nn.Module:
        network = timm.create_model(self.model)
        self.load_into(network)
        return network


def _fetch_published_checkpoint(model: str, repository: str) -> Checkpoint:
    # A cached file is never revalidated: that could replace the weights in the middle of a study.
    cached_path = try_to_load_from_cache(repository, HUB_FILE_NAME)
    if isinstance(cached_path, str):
        return Checkpoint(Path(cached_path))
    try:
        return Checkpoint(Path(hf_hub_download(repository, HUB_FILE_NAME)))
    except Exception as error:  # The hub's and its HTTP client's errors share no base class.
        raise AttackError(
            f"The model {model} could not be downloaded from huggingface.co/{repository} "
            f"({type(error).__name__}). Check the connection, or choose another model."
        ) from error


def _get_pretrained_config(model: str) -> PretrainedCfg:
    try:
        config = timm.models.get_pretrained_cfg(model)
    except RuntimeError:
        config = None
    if config is None or not config.hf_hub_id:
        raise AttackError(
            f"timm has no pretrained model '{model}'. Use a name such as resnet50.tv_in1k "
            "or torchvision.resnet50."
        )
    # Label files and reports name classes from ImageNet's list. The engine takes any number.
    if config.num_classes != CLASS_COUNT:
        raise AttackError(
            f"{model} has {config.num_classes} classes. Use a model with ImageNet's {CLASS_COUNT}."
        )
    return config
