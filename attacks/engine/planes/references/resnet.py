"""A plain ResNet as the reference model."""

from collections.abc import Iterator, Sequence

import timm
import torch
from torch import Tensor

from attacks.engine import resnets
from attacks.engine.classifiers.weights import TimmWeights
from attacks.engine.planes.references.base import Reference
from attacks.engine.planes.references.forward_modes import StandardForward
from attacks.errors import AttackError


class ResNetReference(Reference):
    """A plane is the sum of a block's two paths, before its ReLU: the only complete cut there."""

    def __init__(
        self, weights: TimmWeights, device: torch.device, plane_names: Sequence[str]
    ) -> None:
        model = timm.create_model(weights.model).eval()
        if not resnets.is_standard_resnet(model):
            raise AttackError(
                f"{weights.model} cannot be a reference model. "
                "Use vgg16.tv_in1k or a plain ResNet such as resnet50.tv_in1k."
            )
        weights.load_into(model)
        stages = resnets.list_block_names(model)
        block_names = [name for stage in stages for name in stage]
        default_names = [stage[-1] for stage in stages[:3]]
        super().__init__(weights, device, plane_names or default_names, block_names)
        self.stem = self._register_convolution(resnets.fold_stem(model))
        self.blocks = {}
        for name in block_names[: self.depth]:
            paths = resnets.fold_block(model.get_submodule(name))
            self.blocks[name] = [list(map(self._register_convolution, path)) for path in paths]

    def _generate_planes(self, x: Tensor, mode: StandardForward) -> Iterator[tuple[str, Tensor]]:
        x = mode.apply_overlapping_pool(mode.apply_convolution(self.stem, x))
        for name, (main_path, shortcut) in self.blocks.items():
            x = mode.apply_relu(x)
            main = mode.apply_convolution(main_path[0], x)
            for conv in main_path[1:]:
                main = mode.apply_convolution(conv, mode.apply_relu(main))
            x = main + (mode.apply_convolution(shortcut[0], x) if shortcut else x)
            yield name, x
