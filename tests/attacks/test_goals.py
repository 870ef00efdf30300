import pytest
import torch

from attacks.engine.goals import Goal, build_goal, check_label_numbering
from attacks.errors import AttackError
from attacks.specs import MeasurementSpec
from tests.photos import make_photo

LOGITS = torch.tensor([[7.0, 6, 5, 4, 3, 2, 1]])
SPEC = MeasurementSpec()


def make_logits(*predictions, class_count=1000):
    return torch.nn.functional.one_hot(torch.tensor(predictions), class_count).float()


@pytest.mark.parametrize(("target", "expected"), [(0, 1), (2, -2)])
def test_targeted_confidence_is_positive_only_for_top_class(target, expected):
    assert Goal(torch.tensor([6]), torch.tensor([target])).compute_confidence(LOGITS) == expected


@pytest.mark.parametrize(("label", "expected"), [(0, -5), (4, -1), (5, 1)])
def test_untargeted_confidence_is_positive_only_outside_top_five(label, expected):
    assert Goal(torch.tensor([label]), None).compute_confidence(LOGITS) == expected


def test_drawn_target_depends_only_on_seed_and_photo():
    single = build_goal([make_photo(1)], make_logits(3), SPEC, seed=5)
    batch = build_goal([make_photo(0), make_photo(1)], make_logits(8, 4), SPEC, seed=5)
    reseeded = build_goal([make_photo(1)], make_logits(3), SPEC, seed=6)
    assert batch.labels.tolist() == [8, 4]
    assert batch.targets[1] == single.targets[0] != batch.targets[0]
    assert reseeded.targets != single.targets


def test_drawn_target_differs_from_label():
    target = int(build_goal([make_photo(1)], make_logits(3), SPEC, seed=0).targets)
    goal = build_goal([make_photo(1, label=target)], make_logits(3), SPEC, seed=0)
    assert goal.targets != target


def test_drawn_targets_cover_the_classifiers_classes():
    photos = [make_photo(index) for index in range(20)]
    goal = build_goal(photos, make_logits(*[1] * 20, class_count=3), SPEC, seed=0)
    assert set(goal.targets.tolist()) == {0, 2}


@pytest.mark.parametrize(("shift", "remedy"), [(1, "Subtract 1"), (-1, "Add 1")])
def test_labels_off_by_one_are_rejected(shift, remedy):
    labels = (10, 20, 30)
    logits = make_logits(*labels)
    check_label_numbering([make_photo(0, label) for label in labels], logits)
    with pytest.raises(AttackError, match=remedy):
        check_label_numbering([make_photo(0, label + shift) for label in labels], logits)
