"""Estimating the time that a study's missing pairs will take."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from attacks.errors import AttackError
from attacks.specs import Spec, parse_architecture
from study.generation.pairs import SettingStatus
from study.models import Setting, Worker

# The cost of a step relative to ResNet50. Any other architecture counts as 1.
CLASSIFIER_COSTS = {
    "resnet18": 0.4,
    "resnet101": 1.7,
    "resnet152": 2.4,
    "wide_resnet50_2": 2.2,
    "vgg16": 2.6,
    "vgg19": 3.2,
    "densenet121": 1.4,
    "mobilenetv2_100": 0.8,
}


def estimate_remaining_time(
    statuses: Sequence[SettingStatus], workers: Sequence[Worker]
) -> timedelta | None:
    """Extrapolate from each setting's pairs, or from the workers' speeds if it has none yet."""
    speeds = [1 / worker.step_seconds for worker in workers if worker.step_seconds]
    if not speeds:
        return None
    total_seconds = 0.0
    for status in statuses:
        if status.seconds:
            pair_seconds = status.seconds / len(speeds)
        else:
            pair_seconds = _estimate_steps_per_pair(status.setting) / sum(speeds)
        total_seconds += pair_seconds * max(0, status.expected_count - status.progress_count)
    return timedelta(seconds=round(total_seconds))


def _estimate_steps_per_pair(setting: Setting) -> float:
    """Return ResNet50 steps: 0 for supplied images, or if the plug-in is not installed here."""
    with suppress(AttackError):
        spec = setting.spec
        if isinstance(spec, Spec):
            classifier_cost = CLASSIFIER_COSTS.get(parse_architecture(spec.model), 1)
            return spec.step_count * spec.estimate_step_cost(classifier_cost)
    return 0
