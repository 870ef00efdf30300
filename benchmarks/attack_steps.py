"""The fraction of each attack's step that is spent outside its networks' two passes."""

import time
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from attacks.engine import devices
from attacks.engine.generator import Generator
from attacks.engine.methods.feature_space import FeatureSpaceAttack
from attacks.engine.methods.semantic import SemanticAttack
from attacks.images import Photo
from attacks.specs import parse_setting
from benchmarks.common import build_photo_parser, load_labelled_photos, print_rows

SETTINGS = ("BIM4", "HC0.8", "Sparse", "FS1", "FS2", "SM500")
STEP_COUNT = 20


class NetworkTimer:
    """Hooks that add up the `seconds` of the forward and backward passes."""

    seconds = 0.0
    start_time = 0.0

    def start_timing(self, *_: Any) -> None:
        self.start_time = time.perf_counter()

    def stop_timing(self, *_: Any) -> None:
        self.seconds += time.perf_counter() - self.start_time

    def enter_network(self, _: nn.Module, inputs: tuple[Tensor]) -> None:
        if inputs[0].requires_grad:
            inputs[0].register_hook(self.stop_timing)
        self.start_timing()

    def exit_network(self, _: nn.Module, __: Any, output: Tensor) -> None:
        self.stop_timing()
        if output.requires_grad:
            output.register_hook(self.start_timing)


def list_network_ends(generator: Generator) -> list[tuple[nn.Module, nn.Module]]:
    """List the first and last module of each network that a step runs."""
    attack = generator.attack
    networks = [generator.classifier.search_network]
    if isinstance(attack, FeatureSpaceAttack):
        networks += [attack.search_encoder.features, attack.search_decoder.layers]
    ends = [(network, network) for network in networks]
    if isinstance(attack, SemanticAttack):
        ends.append((attack.colouriser.model1, attack.colouriser.model_out))
    return ends


def profile_setting(name: str, photos: list[Photo]) -> dict[str, Any]:
    # Hot/cold is short, so its whole run counts, with the SSIMs and the PNG.
    is_whole_run = name.startswith("HC")
    spec = parse_setting(name) if is_whole_run else parse_setting(name, steps=STEP_COUNT)
    generator = Generator(spec, photos, device="cpu")
    batch = photos[: generator.batch_size]
    timer = NetworkTimer()
    timestamps: list[tuple[float, float]] = []

    def record_timestamp(stage: str, fraction: float) -> None:
        timestamps.append((time.perf_counter(), timer.seconds))

    with ExitStack() as hooks:
        for first, last in list_network_ends(generator):
            hooks.enter_context(first.register_forward_pre_hook(timer.enter_network))
            hooks.enter_context(last.register_forward_hook(timer.exit_network))
        result, *_ = generator.run(batch, record_timestamp)
    step_seconds, network_seconds = np.median(np.diff(timestamps, axis=0), axis=0) / len(batch)
    if is_whole_run:
        step_seconds = result.seconds / len(timestamps)
        network_seconds = timer.seconds / len(timestamps) / len(batch)
    return {
        "setting": name,
        "step, ms": 1000 * step_seconds,
        "networks, ms": 1000 * network_seconds,
        "outside": f"{1 - network_seconds / step_seconds:.0%}",
    }


if __name__ == "__main__":
    arguments = build_photo_parser(__doc__, count=8).parse_args()
    devices.configure_malloc(torch.device("cpu"))
    selected_photos = load_labelled_photos(arguments)[: arguments.count]
    print_rows(profile_setting(name, selected_photos) for name in SETTINGS)
