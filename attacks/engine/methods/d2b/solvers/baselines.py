"""The two optimisers that the paper compares its own with. Neither enforces the bound.

Both replace activations inside the classifier, so it has to be the reference model too.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from attacks.engine.methods.d2b.solvers.base import Solver
from attacks.results import Progress

# The paper's step size on the pixels, in grey levels.
DEFAULT_STEP_SIZE = 2.6e-3 * 255
INPUT_STEPS_PER_ROUND = 10
# The step size on the activations, as a fraction of a neuron's smaller margin.
INNER_STEP_FRACTION = 0.1
# A neuron is consistent if its assumed and actual activations differ by at most this times ε.
CONSISTENCY_TOLERANCE = 0.01

TensorFunction = Callable[[Tensor], Tensor]


class BaselineSolver(Solver):
    is_bound_enforced = False

    @contextmanager
    def _edit_activations(self, edits: Mapping[str, TensorFunction]) -> Iterator[None]:
        """Apply each function in `edits` to the input of the named block's last ReLU."""
        with ExitStack() as hooks:
            for name, edit in edits.items():
                block = self.classifier.exact.get_submodule(name)
                relu = block.get_submodule("act3" if hasattr(block, "act3") else "act2")
                # Cloned, because the ReLU works in place.
                hook = relu.register_forward_pre_hook(
                    lambda _, inputs, edit=edit: edit(inputs[0]).clone()
                )
                hooks.enter_context(hook)
            yield

    def _take_sign_step(self, images: Tensor, compute_objective: TensorFunction) -> Tensor:
        images = images.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(compute_objective(images).sum(), images)
        step_size = self.spec.step_size or DEFAULT_STEP_SIZE
        return (images.detach() + step_size * gradient.sign()).clamp_(0, 255)

    def _compute_objective(self, images: Tensor) -> Tensor:
        return self.goal.compute_objective(self.classifier.plain_logits(images))

    def _compute_consistency(self, actual: Tensor, assumed: Tensor) -> dict[str, Tensor]:
        """Return each image's fraction of consistent neurons on the last plane."""
        plane = self.constraints.planes[-1]
        normalise = plane.bound.normalise_activations
        error = (normalise(actual) - normalise(assumed)).abs()
        consistent = error <= CONSISTENCY_TOLERANCE * plane.epsilon
        return {"consistency": consistent.float().mean((1, 2, 3))}


class ClippingSolver(BaselineSolver):
    """Activations beyond their bound are clipped, and pass no gradient."""

    def solve(self, progress: Progress) -> Tensor:
        images = self.constraints.real
        planes = zip(self.constraints.reference.plane_names, self.constraints.planes, strict=True)
        with self._edit_activations({name: plane.clip_activations for name, plane in planes}):
            for step_index in range(self.spec.steps):
                progress("Attacking", step_index / self.spec.steps)
                images = self._take_sign_step(images, self._compute_objective)
        return images

    def compute_details(self, images: Tensor) -> dict[str, Tensor]:
        activations = self.constraints.reference.compute_exact_activations(images)[-1]
        clipped = self.constraints.planes[-1].clip_activations(activations)
        return self._compute_consistency(activations, clipped)


class TwoStepSolver(BaselineSolver):
    """Alternately optimises the last plane's activations, and fits the pixels to them."""

    target_activations: Tensor

    def solve(self, progress: Progress) -> Tensor:
        images = self.constraints.real
        plane = self.constraints.planes[-1]
        step_sizes = INNER_STEP_FRACTION / torch.maximum(*plane.inverse_margins).clamp(min=1e-3)
        self.target_activations = plane.real_activations
        for step_index in range(self.spec.steps):
            progress("Attacking", step_index / self.spec.steps)
            if step_index % INPUT_STEPS_PER_ROUND == 0:
                update = step_sizes * self._compute_inner_direction()
                self.target_activations = plane.clip_activations(self.target_activations + update)
            images = self._take_sign_step(images, self._compute_fit)
        return images

    def _compute_fit(self, images: Tensor) -> Tensor:
        activations = self.constraints.reference.compute_activations(images)[-1]
        return -(activations - self.target_activations).square()

    def _compute_inner_direction(self) -> Tensor:
        target = self.target_activations.detach().requires_grad_()
        with self._edit_activations({self.constraints.reference.plane_names[-1]: lambda _: target}):
            objective = self._compute_objective(self.constraints.real).sum()
            (gradient,) = torch.autograd.grad(objective, target)
        return gradient.sign()

    def compute_details(self, images: Tensor) -> dict[str, Tensor]:
        activations = self.constraints.reference.compute_exact_activations(images)[-1]
        return self._compute_consistency(activations, self.target_activations)
