"""Training the decoders and the colouriser on a set of photos, and validating them on another."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

from attacks.engine import cielab, devices
from attacks.engine.networks.autoencoder import Decoder, Encoder
from attacks.engine.networks.colouriser import (
    COLOUR_BIN_COUNT,
    Colouriser,
    build_empty_hints,
    build_hints,
)
from attacks.engine.networks.feature_maps import compute_channel_statistics
from attacks.images import SIZE, Photo
from attacks.results import Progress

BATCH_SIZE = 8
LEARNING_RATE = 1e-3


class TrainingTask(ABC):
    crop_size: int
    network: nn.Module

    @abstractmethod
    def compute_loss(self, crops: Tensor, progress_fraction: float) -> Tensor: ...

    @abstractmethod
    def compute_metrics(self, image: Tensor) -> dict[str, float]:
        """Return the network's PSNR values on `image`, a batch of one whole photo."""


class DecoderTask(TrainingTask):
    crop_size = 64
    # Before this fraction of the steps, the decoder only learns to invert the encoder.
    CONTENT_LOSS_START_FRACTION = 0.25
    CONTENT_WEIGHT = 0.1
    # The channel means are computed on this many photos.
    SAMPLE_SIZE = 64

    def __init__(self, depth: int, photos: Sequence[Photo], device: torch.device) -> None:
        self.encoder = Encoder(depth, device)
        self.network = Decoder(depth)
        sample = devices.to_tensor([photo.pixels for photo in photos[: self.SAMPLE_SIZE]], device)
        means = torch.stack([self.encoder(image[None]).mean((0, 2, 3)) for image in sample]).mean(0)
        # Rounded to float16 as in the file. The minimum avoids a division by 0 for a dead channel.
        self.network.channel_means = means.clamp(min=1e-2).half().float()
        self.encoder.normalise_channels(self.network.channel_means)

    def compute_loss(self, crops: Tensor, progress_fraction: float) -> Tensor:
        features = self.encoder(crops)
        pixel_loss = F.l1_loss(self.network(features), crops) / 255
        if progress_fraction < self.CONTENT_LOSS_START_FRACTION:
            return pixel_loss
        features = features[: BATCH_SIZE // 2]
        mean, _ = compute_channel_statistics(features)
        mean_ratio, sd_ratio = 2 ** (2 * torch.rand(2, *mean.shape, device=mean.device) - 1)
        restyled = (features - mean) * sd_ratio + mean * mean_ratio
        content_loss = F.mse_loss(self.encoder(self.network(restyled)).float(), restyled)
        return pixel_loss + self.CONTENT_WEIGHT * content_loss

    def compute_metrics(self, image: Tensor) -> dict[str, float]:
        return {"psnr": _compute_psnr(self.network(self.encoder(image)).clamp(0, 255), image)}


class ColouriserTask(TrainingTask):
    crop_size = 96
    WIDTH = 16
    MAX_PATCH_SIZE = 9
    VALIDATION_HINT_COUNT = 50

    def __init__(self) -> None:
        self.network: Colouriser = Colouriser(self.WIDTH)

    def compute_loss(self, crops: Tensor, progress_fraction: float) -> Tensor:
        lightness, colours = cielab.convert_to_lab(crops)
        patch_counts = torch.empty(len(crops)).geometric_(1 / 8).int() - 1
        masks = [
            _sample_patch_mask(patch_count, self.crop_size, self.MAX_PATCH_SIZE)
            for patch_count in patch_counts.tolist()
        ]
        hints = build_hints(torch.stack(masks).to(crops.device), colours)
        predicted_colours, features = self.network(lightness, hints)
        bins = ((F.avg_pool2d(colours, 4) + 1) * (COLOUR_BIN_COUNT - 1) / 2).round().long()
        classes = bins[:, 0] * COLOUR_BIN_COUNT + bins[:, 1]
        # The logits only select the positions of hints, so their loss must not train the features.
        logits = self.network.model_class(features.detach()).float().permute(0, 2, 3, 1)
        class_loss = F.cross_entropy(logits.reshape(-1, COLOUR_BIN_COUNT**2), classes.flatten())
        return 10 * F.l1_loss(predicted_colours, colours) + class_loss

    def compute_metrics(self, image: Tensor) -> dict[str, float]:
        lightness, colours = cielab.convert_to_lab(image)
        mask = _sample_patch_mask(self.VALIDATION_HINT_COUNT, SIZE, 1)[None].to(image.device)
        predictions = {
            "psnr_of_grey": torch.zeros_like(colours),
            "psnr_without_hints": self.network(lightness, build_empty_hints(lightness))[0],
            "psnr_with_50_hints": self.network(lightness, build_hints(mask, colours))[0],
        }
        return {
            name: _compute_psnr(cielab.convert_to_rgb(lightness, predicted_colours), image)
            for name, predicted_colours in predictions.items()
        }


def train_network(
    name: str,
    photos: Sequence[Photo],
    validation_photos: Sequence[Photo],
    output_path: Path,
    step_count: int,
    device: torch.device,
    progress: Progress,
) -> dict[str, Any]:
    """Train `decoder1`, `decoder2` or `colouriser`, and write it to `output_path` in float16.

    Return the file's metadata: the hyperparameters, and the PSNR on `validation_photos`.
    """
    torch.manual_seed(0)
    task = ColouriserTask() if name == "colouriser" else DecoderTask(int(name[-1]), photos, device)
    network = task.network.to(device).to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, step_count, pct_start=0.05
    )
    has_bfloat16 = devices.select_compute_dtype(device) == torch.bfloat16
    for step in range(step_count):
        progress(f"Training {name}", step / step_count)
        crops = _sample_crops(photos, task.crop_size, device)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16):
            loss = task.compute_loss(crops, step / step_count)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()

    # Validate the weights as they will be saved.
    network.eval().half().float()
    metadata = {
        "steps": step_count,
        "batch": BATCH_SIZE,
        "crop": task.crop_size,
        "photos": len(photos),
        "unseen_photos": len(validation_photos),
        **_validate_network(task, validation_photos, device),
    }
    state = network.half().state_dict()
    tensors = {key: tensor.cpu().contiguous() for key, tensor in state.items()}
    save_file(tensors, output_path, metadata={"training": json.dumps(metadata)})
    return metadata


def _validate_network(
    task: TrainingTask, photos: Sequence[Photo], device: torch.device
) -> dict[str, float]:
    """Return each metric's median, not its mean: a grey photo has an infinite `psnr_of_grey`."""
    with devices.use_full_precision():
        rows = [task.compute_metrics(devices.to_tensor([photo.pixels], device)) for photo in photos]
    return {
        name: round(float(torch.tensor([row[name] for row in rows]).median()), 1)
        for name in rows[0]
    }


def _sample_crops(photos: Sequence[Photo], side: int, device: torch.device) -> Tensor:
    """Return `BATCH_SIZE` random crops of random photos, each mirrored with probability 0.5."""
    crops = []
    for index in torch.randint(len(photos), (BATCH_SIZE,)).tolist():
        top, left = torch.randint(SIZE - side + 1, (2,)).tolist()
        crop = photos[index].pixels[top : top + side, left : left + side]
        crops.append(crop[:, ::-1] if torch.rand(()) < 0.5 else crop)
    return devices.to_tensor(crops, device)


def _sample_patch_mask(patch_count: int, side: int, max_patch_size: int) -> Tensor:
    """Return a mask of the shape (1, `side`, `side`) with `patch_count` random squares."""
    mask = torch.zeros(1, side, side, dtype=torch.bool)
    for size in torch.randint(1, max_patch_size + 1, (patch_count,)).tolist():
        top, left = torch.randint(side - size + 1, (2,)).tolist()
        mask[:, top : top + size, left : left + size] = True
    return mask


def _compute_psnr(images: Tensor, real: Tensor) -> float:
    return float(10 * torch.log10(255**2 / F.mse_loss(images, real)))
