"""VGG16 as the reference model."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from attacks.engine.classifiers.weights import TimmWeights
from attacks.engine.planes.references.base import Reference
from attacks.engine.planes.references.forward_modes import StandardForward

# For each stage, the indices of its convolutions in the published `features`, and their width.
STAGES = {(0, 2): 64, (5, 7): 128, (10, 12, 14): 256, (17, 19, 21): 512, (24, 26, 28): 512}
LAYERS = {
    f"conv{stage_number}_{layer_number}": (index, width)
    for stage_number, (indices, width) in enumerate(STAGES.items(), start=1)
    for layer_number, index in enumerate(indices, start=1)
}
DEFAULT_PLANE_NAMES = ("conv1_2", "conv2_2", "conv3_3")


class Vgg16Reference(Reference):
    """A plane is a convolution's output, before its ReLU."""

    def __init__(
        self, weights: TimmWeights, device: torch.device, plane_names: Sequence[str]
    ) -> None:
        super().__init__(weights, device, plane_names or DEFAULT_PLANE_NAMES, list(LAYERS))
        # Building only the layers up to the last plane saves the other 500 MB of the model.
        features = nn.ModuleDict()
        input_width = 3
        self.convs = {}
        for name, (index, width) in list(LAYERS.items())[: self.depth]:
            self.convs[name] = features[str(index)] = nn.Conv2d(input_width, width, 3, padding=1)
            input_width = width
        weights.load_into(nn.ModuleDict({"features": features}), require_all_keys=False)
        for conv in self.convs.values():
            self._register_convolution(conv)

    def _generate_planes(self, x: Tensor, mode: StandardForward) -> Iterator[tuple[str, Tensor]]:
        for name, conv in self.convs.items():
            if name != "conv1_1":
                # Pooling commutes with ReLU, and done first it leaves a quarter of the work.
                x = mode.apply_relu(mode.apply_pool(x) if name.endswith("_1") else x)
            x = mode.apply_convolution(conv, x)
            yield name, x
