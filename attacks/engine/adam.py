"""Adam as tensor operations, so that a CUDA graph can replay it and a batch can shrink."""

import torch
from torch import Tensor

from attacks.engine.batches import Batched
from attacks.engine.devices import reshape_per_image


class Adam(Batched):
    """`damping` is the fraction of an image's mean denominator that is added to each of them."""

    def __init__(
        self,
        parameters: Tensor,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        damping: float = 0,
    ) -> None:
        self.betas = betas
        self.epsilon = epsilon
        self.damping = damping
        self.first_moment = torch.zeros_like(parameters)
        self.second_moment = torch.zeros_like(parameters)
        self.step_count = parameters.new_zeros(())

    def apply_gradient(
        self, parameters: Tensor, gradient: Tensor, learning_rate: Tensor | float
    ) -> None:
        """Update `parameters` in place by one step of gradient ascent."""
        first_beta, second_beta = self.betas
        self.step_count += 1
        self.first_moment.lerp_(gradient, 1 - first_beta)
        self.second_moment.lerp_(gradient.square(), 1 - second_beta)
        denominator = (self.second_moment / (1 - second_beta**self.step_count)).sqrt_()
        if self.damping:
            offset = self.damping * denominator.mean((1, 2, 3)) + self.epsilon
            denominator += reshape_per_image(offset)
        else:
            denominator += self.epsilon
        step_size = learning_rate / (1 - first_beta**self.step_count)
        parameters.addcdiv_(self.first_moment * step_size, denominator)
