"""Hu, Yu, Guo, Chao and Weinberger (2019): a real image is robust to noise, yet easy to attack."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.loop import own_randomness
from attacks.engine.search import Search, run_search
from attacks.results import ignore_progress

# For pixels from 0 to 1.
NOISE_SD = 0.1
ATTACK_RADIUS = 0.03
TARGETED_LEARNING_RATE = 0.005
UNTARGETED_LEARNING_RATE = 0.1
MAX_TARGETED_STEPS = 200
MAX_UNTARGETED_STEPS = 1000


def compute_scores(
    classifier: Classifier, images: Tensor, seed: int, include_c2u: bool = False
) -> Tensor:
    """Return a column for each of the criteria C1, C2t and, with `include_c2u`, C2u.

    C1 is the softmax's ℓ1 change under noise. C2t and C2u count the steps that a targeted and an
    untargeted attack take to change the prediction.
    """
    rngs = own_randomness(images, seed)
    logits = classifier.compute_logits(images)
    noise = np.stack([rng.normal(0, 255 * NOISE_SD, images.shape[1:]) for rng in rngs])
    noisy_logits = classifier.compute_logits(images + torch.tensor(noise).to(images))
    scores = [(noisy_logits.softmax(1) - logits.softmax(1)).abs().sum(1)]

    class_count = logits.shape[1]
    predictions = logits.argmax(1)
    offsets = torch.tensor([rng.integers(1, class_count) for rng in rngs]).to(predictions)
    targets = (predictions + offsets) % class_count
    search = ClassChangeSearch(classifier, images, targets, TARGETED_LEARNING_RATE)
    scores.append(run_search(search, MAX_TARGETED_STEPS, ignore_progress))
    if include_c2u:
        search = ClassChangeSearch(classifier, images, predictions, -UNTARGETED_LEARNING_RATE)
        scores.append(run_search(search, MAX_UNTARGETED_STEPS, ignore_progress))
    return torch.stack(scores, 1)


class ClassChangeSearch(Search):
    """`result` counts the gradient steps that an image takes until its predicted class changes.

    The steps descend the cross-entropy of `classes`, or ascend it if `learning_rate` is negative.
    """

    def __init__(
        self, classifier: Classifier, images: Tensor, classes: Tensor, learning_rate: float
    ) -> None:
        super().__init__(images.new_zeros(len(images)))
        self.classifier = classifier
        self.classes = classes
        self.learning_rate = learning_rate
        self.images = images / 255
        self.lower_bound = (self.images - ATTACK_RADIUS).clamp(min=0)
        self.upper_bound = (self.images + ATTACK_RADIUS).clamp(max=1)
        self.initial_predictions = classifier.compute_search_logits(images).argmax(1)

    def take_step(self) -> None:
        images = self.images.detach().requires_grad_()
        logits = self.classifier.compute_search_logits(255 * images)
        self.finished |= logits.argmax(1) != self.initial_predictions
        loss = F.cross_entropy(logits, self.classes, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, images)
        self.images.sub_(gradient, alpha=self.learning_rate)
        self.images.clamp_(self.lower_bound, self.upper_bound)
        self.result += ~self.finished
