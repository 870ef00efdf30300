import torch
from torch import Tensor


class InputNormaliser:
    """Standardises images in grey levels. `mean` and `sd` are per channel, for pixels in [0, 1]."""

    def __init__(self, mean: Tensor, sd: Tensor, device: torch.device) -> None:
        self.mean = 255 * mean.to(device).view(1, 3, 1, 1)
        self.sd = 255 * sd.to(device).view(1, 3, 1, 1)

    def __call__(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.sd
