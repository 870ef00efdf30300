"""Three modes of running a reference model, whose structure is therefore written only once.

bfloat16 is too coarse for activations but sufficient for their change, because its error scales
with the value. So `RecordingForward` runs the real image in float32, and `DeltaForward` then
propagates only the change.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from attacks.engine import eager_operators
from attacks.engine.batches import Batched
from attacks.engine.classifiers.normaliser import InputNormaliser
from attacks.engine.cuda import load_operators


class StandardForward:
    def normalise_images(self, normaliser: InputNormaliser, images: Tensor) -> Tensor:
        return normaliser(images)

    def apply_convolution(self, layer: nn.Conv2d, x: Tensor) -> Tensor:
        return layer.forward(x)

    def apply_relu(self, x: Tensor) -> Tensor:
        return x.relu()

    def apply_pool(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, 2)

    def apply_overlapping_pool(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, 3, stride=2, padding=1)


class RecordingForward(StandardForward, Batched):
    """Saves the tensors of the real image that `DeltaForward` reads at each nonlinearity."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.saved_tensors: list[Tensor] = []

    def apply_relu(self, x: Tensor) -> Tensor:
        self.saved_tensors += [x.clamp(max=0).to(self.dtype), x.clamp(min=0).neg_().to(self.dtype)]
        return super().apply_relu(x)

    def apply_pool(self, x: Tensor) -> Tensor:
        pooled = super().apply_pool(x)
        self.saved_tensors.append((x - F.interpolate(pooled, scale_factor=2)).to(self.dtype))
        return pooled

    def apply_overlapping_pool(self, x: Tensor) -> Tensor:
        pooled = super().apply_overlapping_pool(x)
        self.saved_tensors += [x, pooled]
        return pooled


class DeltaForward(StandardForward):
    """Maps a change of the pixels to the change of each activation. An instance runs one pass."""

    def __init__(self, recording: RecordingForward, weights: dict[nn.Conv2d, Tensor]) -> None:
        self.dtype = recording.dtype
        self.weights = weights
        self.saved_tensors = iter(recording.saved_tensors)

    def normalise_images(self, normaliser: InputNormaliser, images: Tensor) -> Tensor:
        return (images / normaliser.sd).to(self.dtype)

    def apply_convolution(self, layer: nn.Conv2d, x: Tensor) -> Tensor:
        return F.conv2d(
            x, self.weights[layer], None, layer.stride, layer.padding, layer.dilation, layer.groups
        )

    def apply_relu(self, x: Tensor) -> Tensor:
        operators = load_operators(x.device) or eager_operators
        offset = next(self.saved_tensors)
        minimum = next(self.saved_tensors)
        change: Tensor = operators.ReluChange.apply(x, offset, minimum)
        return change

    def apply_pool(self, x: Tensor) -> Tensor:
        operators = load_operators(x.device) or eager_operators
        offset_from_maximum = next(self.saved_tensors)
        pooled: Tensor = operators.apply_max_pool(x, offset_from_maximum, 2)
        return pooled

    def apply_overlapping_pool(self, x: Tensor) -> Tensor:
        # A neuron lies in several windows, so this layer pools whole activations, in float32.
        real_input = next(self.saved_tensors)
        real_output = next(self.saved_tensors)
        return (super().apply_overlapping_pool(real_input + x) - real_output).to(self.dtype)
