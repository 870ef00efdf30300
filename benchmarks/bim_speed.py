"""BIM4 on ResNet50 against torchattacks and foolbox, each at its best batch size.

Install the peers first: pip install --no-deps torchattacks; pip install foolbox
"""

from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import foolbox
import timm
import torch
import torchattacks
from torch import Tensor
from torchvision.transforms import Normalize

from attacks.engine import devices
from attacks.engine.generator import Generator
from attacks.engine.goals import Goal, build_goal
from attacks.images import Photo
from attacks.results import ignore_progress
from attacks.specs import DEFAULT_MODEL, parse_setting
from benchmarks.common import build_photo_parser, load_labelled_photos, measure_time, print_rows

EPSILON = 10 / 255
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)

# Maps real images and a step count to adversarial images, both in grey levels.
Tool = Callable[[Tensor, int], Tensor]


class ConfidenceModel(torch.nn.Module):
    """Returns two logits whose cross-entropy, which the peers optimise, is minus the confidence.

    So all three tools solve the same problem.
    """

    goal: Goal

    def __init__(self) -> None:
        super().__init__()
        network: Any = timm.create_model(DEFAULT_MODEL, pretrained=True)
        normaliser = Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
        self.model = torch.nn.Sequential(normaliser, network)

    def forward(self, images: Tensor) -> Tensor:
        confidence = self.goal.compute_confidence(self.model(images))
        return torch.stack([confidence - 1000, torch.zeros_like(confidence)], 1)


class Benchmark:
    def __init__(self, photos: list[Photo], device: str | None) -> None:
        self.photos = photos
        self.generator = Generator(parse_setting("BIM4"), photos, device=device)
        self.model = ConfidenceModel().eval().to(self.generator.device)

    def run_torchattacks(self, real: Tensor, step_count: int) -> Any:
        attack = torchattacks.BIM(self.model, eps=EPSILON, alpha=EPSILON / 4, steps=step_count)
        attack.set_mode_targeted_by_label(quiet=True)
        return 255 * attack(real.contiguous() / 255, real.new_zeros(len(real), dtype=torch.long))

    def run_foolbox(self, real: Tensor, step_count: int) -> Any:
        attack = foolbox.attacks.LinfBasicIterativeAttack(rel_stepsize=0.25, steps=step_count)
        targets = real.new_zeros(len(real), dtype=torch.long)
        criterion = foolbox.criteria.TargetedMisclassification(targets)
        model = foolbox.PyTorchModel(self.model, bounds=(0, 1), device=real.device)
        return 255 * attack.run(model, real.contiguous() / 255, criterion, epsilon=EPSILON)

    def run_whichreal(self, real: Tensor, step_count: int) -> Tensor:
        attack = self.generator.attack
        attack.spec = parse_setting("BIM4", steps=step_count)
        return attack.perturb(real, self.model.goal, {}, ignore_progress)[0]

    def measure_batch(
        self, tool: Tool, photos: list[Photo], step_count: int
    ) -> tuple[float, float]:
        """Return the seconds, and the sum of the confidences."""
        compute_logits = self.generator.classifier.compute_logits
        real = self.generator.measurer.stack_photos(photos)
        self.model.goal = build_goal(photos, compute_logits(real), self.generator.spec, seed=0)
        seconds, images = measure_time(lambda: tool(real, step_count).round().cpu())
        confidence = self.model.goal.compute_confidence(compute_logits(images.to(real.device)))
        return seconds, float(confidence.sum())

    def find_best_batch_size(self, tool: Tool) -> int:
        def time_photo(size: int) -> float:
            return min(self.measure_batch(tool, self.photos[:size], 3)[0] for _ in range(2)) / size

        return min((size for size in BATCH_SIZES if size <= len(self.photos)), key=time_photo)

    def compare_tools(self, step_count: int) -> Iterator[dict[str, Any]]:
        photo_count = len(self.photos)
        for name, tool in (
            ("whichreal", self.run_whichreal),
            ("torchattacks", self.run_torchattacks),
            ("foolbox", self.run_foolbox),
        ):
            batch_size = self.find_best_batch_size(tool)
            measurements = [
                self.measure_batch(tool, self.photos[start : start + batch_size], step_count)
                for start in range(0, photo_count, batch_size)
            ]
            seconds, confidence = map(sum, zip(*measurements, strict=True))
            yield {
                "tool": name,
                "batch": batch_size,
                "ms a step and photo": 1000 * seconds / photo_count / step_count,
                "confidence": confidence / photo_count,
            }


if __name__ == "__main__":
    parser = build_photo_parser(__doc__, count=8)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--float32", action="store_true", help="As on a CPU without bfloat16.")
    arguments = parser.parse_args()
    devices.configure_malloc(devices.choose_device(arguments.device))
    if arguments.float32:
        patch.object(torch.cpu, "get_capabilities", return_value={}).start()
    benchmark = Benchmark(load_labelled_photos(arguments)[: arguments.count], arguments.device)
    print_rows(benchmark.compare_tools(arguments.steps))
