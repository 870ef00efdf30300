"""D²B's operators in plain PyTorch. `cuda.operators` has fused ones with the same signatures.

Their gradients are explicit, because autograd's boolean masks cost twenty times as much on a CPU.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from attacks.engine.devices import reshape_per_image


class ReluChange(torch.autograd.Function):
    """relu(p + δ) - relu(p), computed as max(δ + min(p, 0), -relu(p)).

    This form never adds the small δ (`change`) to a large positive p, which would round it away.
    """

    @staticmethod
    def forward(context: Any, change: Tensor, offset: Tensor, minimum: Tensor) -> Tensor:
        output = change.add(offset).clamp_(min=minimum)
        context.save_for_backward(output, minimum)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        output, minimum = context.saved_tensors
        return (output - minimum).sign_().mul_(gradient), None, None


def apply_max_pool(source: Tensor, offset: Tensor | None, window_size: int) -> Tensor:
    """Pool `source + offset` with stride 2. A `window_size` of 3 is padded by 1."""
    shifted = source if offset is None else source + offset
    return F.max_pool2d(shifted, window_size, stride=2, padding=window_size - 2)


def compute_plane_gradient(
    change: Tensor,
    weight: Tensor,
    threshold: float,
    smoothing: float,
    mean_slope: Tensor,
    slope_gap: Tensor,
    density: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return each image's maximum bound use, and the penalty's gradient with respect to `change`.

    A neuron's use is change × (mean_slope + slope_gap × sign(change)). The penalty is
    weight × Σ relu(use - threshold)², plus `smoothing` times the roughness of |change| × density.
    """
    sign = change.sign()
    slope = torch.addcmul(mean_slope, slope_gap, sign)
    use = change * slope
    max_use = use.amax((1, 2, 3))
    scale = reshape_per_image(2 * weight).to(use.dtype)
    gradient = use.sub_(threshold).relu_().mul_(slope).mul_(scale)
    if smoothing:
        # The CDF is linearised at the real activation. The filter is its own adjoint.
        high_pass = change.new_full((change.shape[1], 1, 3, 3), 1 / 9)
        high_pass[:, :, 1, 1].fill_(1 / 9 - 1)
        signed_density = sign.mul_(density)
        filtered = change * signed_density
        for _ in range(2):
            filtered = F.conv2d(filtered, high_pass, padding=1, groups=len(high_pass))
        gradient.addcmul_(filtered, signed_density, value=2 * smoothing / change[0].numel())
    return max_use, gradient
