"""The goal of an attack on one batch. Its confidence is positive exactly on success."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from attacks.engine.batches import Batched
from attacks.errors import AttackError
from attacks.images import Photo
from attacks.specs import SettingSpec

# The untargeted objective clamps each margin here, so that the gradient raises the smaller ones.
MAX_OBJECTIVE_MARGIN = 50


@dataclass(frozen=True)
class Goal(Batched):
    labels: Tensor
    # None for an untargeted attack, which must move each label out of the `top` largest logits.
    targets: Tensor | None
    top: int = 5

    def compute_confidence(self, logits: Tensor) -> Tensor:
        if self.targets is None:
            return _compute_margins(self.labels, logits, self.top)[:, -1]
        return -_compute_margins(self.targets, logits, 1)[:, 0]

    def compute_objective(self, logits: Tensor) -> Tensor:
        """Return the value that gradient steps maximise, for each image."""
        if self.targets is None:
            margins = _compute_margins(self.labels, logits, self.top)
            return margins.clamp(max=MAX_OBJECTIVE_MARGIN).sum(1)
        return self.compute_confidence(logits)


def _compute_margins(classes: Tensor, logits: Tensor, count: int) -> Tensor:
    """Return each image's `count` largest other logits, minus the logit of its class."""
    index = classes[:, None]
    return logits.scatter(1, index, -torch.inf).topk(count).values - logits.gather(1, index)


def build_goal(photos: Sequence[Photo], real_logits: Tensor, spec: SettingSpec, seed: int) -> Goal:
    """Return the goal of `spec`. A missing label is the prediction; a missing target is drawn."""
    device = real_logits.device
    labels = [
        prediction if photo.label is None else photo.label
        for photo, prediction in zip(photos, real_logits.argmax(1).tolist(), strict=True)
    ]
    if spec.goal == "untargeted":
        return Goal(torch.tensor(labels, device=device), None, spec.top)
    targets = [
        _select_target(photo, label, real_logits.shape[1], seed)
        for photo, label in zip(photos, labels, strict=True)
    ]
    return Goal(torch.tensor(labels, device=device), torch.tensor(targets, device=device), spec.top)


def _select_target(photo: Photo, label: int, class_count: int, seed: int) -> int:
    """Return `photo.target`, or a class other than `label` that `seed` and the pixels determine."""
    if photo.target is not None:
        return photo.target
    first, second = random.Random(f"{seed}:{photo.digest}").sample(range(class_count), 2)
    return second if first == label else first


def check_label_numbering(photos: Sequence[Photo], real_logits: Tensor) -> None:
    """Reject labels that match the classifier's predictions far more often when shifted by one."""
    offsets = [
        photo.label - prediction
        for photo, prediction in zip(photos, real_logits.argmax(1).tolist(), strict=True)
        if photo.label is not None
    ]
    match_count = offsets.count(0)
    for shift, remedy in ((1, "Subtract 1 from"), (-1, "Add 1 to")):
        shifted_match_count = offsets.count(shift)
        if shifted_match_count >= 2 and shifted_match_count > 2 * match_count:
            raise AttackError(
                f"The labels are off by one: the classifier agrees with {match_count} of "
                f"{len(offsets)} as they are, and with {shifted_match_count} once shifted. "
                f"{remedy} every label and target in the label file."
            )
