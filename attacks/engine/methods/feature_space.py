"""Feature space (Xu, Tao, Cheng and Zhang): Adam on the mean and SD of each channel of a layer.

A style is those means followed by those SDs, with the shape (N, 2 * channels, 1, 1).
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from attacks.engine.adam import Adam
from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.devices import use_full_precision
from attacks.engine.goals import Goal
from attacks.engine.loop import Attack, AttackContext
from attacks.engine.networks import get_network_checkpoint
from attacks.engine.networks.autoencoder import Decoder, Encoder
from attacks.engine.networks.feature_maps import compute_channel_statistics, rescale_channels
from attacks.engine.onednn import build_optimised_copy
from attacks.engine.search import BestCandidateSearch, run_search
from attacks.results import Progress
from attacks.specs import FeatureSpace

INITIAL_LEARNING_RATE = 0.2
FINAL_LEARNING_RATE = 0.01
# The weight of the goal's objective, relative to the content loss.
ADVERSARIAL_WEIGHT = 1024


class FeatureSpaceAttack(Attack[FeatureSpace]):
    cpu_batch_size = 4
    gpu_megabytes = 300

    def __init__(self, spec: FeatureSpace, classifier: Classifier, context: AttackContext) -> None:
        super().__init__(spec, classifier, context)
        depth = spec.strength
        device = classifier.device
        context.progress("Loading the encoder", 0)
        checkpoint = get_network_checkpoint(f"decoder{depth}", spec.decoder)
        self.decoder_sha256 = checkpoint.sha256
        self.decoder = Decoder(depth)
        checkpoint.load_into(self.decoder, f"the decoder of {spec.name}")
        self.decoder.requires_grad_(False).to(device).to(memory_format=torch.channels_last)
        self.encoder = Encoder(depth, device)
        self.encoder.normalise_channels(self.decoder.channel_means)
        self.search_encoder = build_optimised_copy(self.encoder, device)
        self.search_decoder = build_optimised_copy(self.decoder, device)

    def calibrate(self, progress: Progress) -> dict[str, Any]:
        return {"decoder_sha256": self.decoder_sha256}

    def list_deviations(self) -> list[str]:
        deviations = [
            "the encoder is VGG16's, and the decoder is whichreal's own",
            "the loss has no hinge, and the most confident image is kept",
            f"the rate falls from {INITIAL_LEARNING_RATE} to {FINAL_LEARNING_RATE}",
        ]
        if self.spec.output == "change":
            deviations.append("the change in the decoder's output is added to the photo")
        return deviations

    def perturb(
        self, real: Tensor, goal: Goal, calibration: dict[str, Any], progress: Progress
    ) -> tuple[Tensor, list[dict[str, Any]]]:
        with use_full_precision():
            features = self.encoder(real)
        real_style = torch.cat(compute_channel_statistics(features), 1)
        search = StyleSearch(self, real, goal, features.to(self.classifier.dtype), real_style)
        style = run_search(search, self.spec.steps + 1, progress)
        with use_full_precision():
            images = self.decoder(_apply_style(features, real_style, style))
            images += self.compute_residual(self.decoder, real, features)
        ratios = (style / real_style).nan_to_num(1).log().abs().amax((1, 2, 3)).exp()
        details = [{"largest_ratio": ratio} for ratio in ratios.tolist()]
        return images.clamp(0, 255).round(), details

    def compute_residual(self, decoder: Decoder, real: Tensor, features: Tensor) -> Tensor:
        """Return what to add to `decoder`'s output: its error on `real`, or 0 if it is plain."""
        if self.spec.output == "plain":
            return torch.zeros_like(real)
        residual: Tensor = real - decoder(features)
        return residual


class StyleSearch(BestCandidateSearch):
    """The candidates are styles, not images."""

    def __init__(
        self,
        attack: FeatureSpaceAttack,
        real: Tensor,
        goal: Goal,
        features: Tensor,
        real_style: Tensor,
    ) -> None:
        super().__init__(real_style)
        self.attack = attack
        self.goal = goal
        self.features = features
        self.real_style = real_style
        self.residual = attack.compute_residual(attack.search_decoder, real, features)
        self.style = real_style.clone()
        self.optimiser = Adam(real_style, betas=(0.5, 0.999))

    def take_step(self) -> None:
        attack = self.attack
        spec = attack.spec
        style = self.style.detach().requires_grad_()
        restyled = _apply_style(self.features, self.real_style, style)
        images = F.hardtanh(attack.search_decoder(restyled) + self.residual, 0, 255)
        logits = attack.classifier.compute_search_logits(images)
        encoded = attack.search_encoder(images)
        self.record_candidate(self.style, self.goal.compute_confidence(logits.detach()))
        # The content loss is (encoded - restyled)², summed over the channels and the images and
        # averaged over the positions. Its gradient has a closed form, so it needs no graph.
        content_gradient = torch.sub(encoded.detach(), restyled.detach())
        content_gradient.mul_(2 / encoded[0, 0].numel())
        objective = ADVERSARIAL_WEIGHT * self.goal.compute_objective(logits).sum()
        (gradient,) = torch.autograd.grad(
            outputs=[objective, encoded, restyled],
            inputs=style,
            grad_outputs=[torch.ones_like(objective), -content_gradient, content_gradient],
        )
        learning_rate = self.compute_geometric_decay(
            INITIAL_LEARNING_RATE, FINAL_LEARNING_RATE, spec.steps
        )
        self.optimiser.apply_gradient(self.style, gradient, learning_rate)
        self.style.clamp_(self.real_style / spec.factor, self.real_style * spec.factor)


def _apply_style(features: Tensor, real_style: Tensor, style: Tensor) -> Tensor:
    """Scale and shift each channel of `features`, which has `real_style`, to have `style`."""
    real_mean, real_sd = real_style.chunk(2, 1)
    mean, sd = style.chunk(2, 1)
    scale = sd / real_sd
    return rescale_channels(features, scale, mean - scale * real_mean)
