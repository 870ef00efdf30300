"""A device's speed, measured on a ResNet50 with random weights, so that nothing is downloaded."""

import time

import timm
import torch

from attacks.engine import devices
from attacks.engine.classifiers.classifier import build_search_network
from attacks.engine.loop import Attack

# The first step also compiles and packs weights. A CPU's steps are few, as they delay the worker.
CPU_STEP_COUNT = 2
GPU_STEP_COUNT = 5
CPU_BATCH_SIZE = 2


def measure_step_seconds(device: torch.device) -> float:
    """Return the seconds per photo of ResNet50's forward and backward pass on one batch."""
    model = timm.create_model("resnet50").eval().requires_grad_(False).to(device)
    network = build_search_network(model, device, (224, 224))
    batch_size = devices.choose_batch_size(device, CPU_BATCH_SIZE, Attack.gpu_megabytes)
    images = torch.randn(
        batch_size, 224, 224, 3, dtype=devices.select_compute_dtype(device), device=device
    )
    images = images.permute(0, 3, 1, 2).requires_grad_()
    seconds = []
    for _ in range(GPU_STEP_COUNT if device.type == "cuda" else CPU_STEP_COUNT):
        started = time.perf_counter()
        (gradient,) = torch.autograd.grad(network(images).sum(), images)
        gradient[0, 0, 0, 0].item()  # Waits for a GPU.
        seconds.append(time.perf_counter() - started)
    return min(seconds) / batch_size
