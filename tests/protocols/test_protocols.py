from types import SimpleNamespace

import pytest
from django.contrib.staticfiles import finders
from pydantic import ValidationError

from study.models import Trial
from study.protocols import PROTOCOLS, get_protocol
from study.protocols.recorded_fields import RECORDED_COLUMNS
from study.trials.schemas import Answer

SIDE_BY_SIDE = get_protocol("side-by-side")


@pytest.mark.parametrize("name", PROTOCOLS)
def test_protocol_has_a_browser_module_and_button_labels(name):
    protocol = get_protocol(name)
    assert finders.find(f"study/trials/protocols/{name}.js")
    assert set(protocol.answers) <= protocol.phrases.keys()


@pytest.mark.parametrize(
    ("arrangement", "pngs", "real_side"),
    [("left", (b"adversarial", b"real"), "right"), ("right", (b"real", b"adversarial"), "left")],
)
def test_side_by_side_scores_one_for_the_adversarial_side(arrangement, pngs, real_side):
    assert SIDE_BY_SIDE.arrange_images(arrangement, b"real", b"adversarial") == pngs
    for score, answer in enumerate([real_side, arrangement]):
        assert SIDE_BY_SIDE.score_answer(arrangement, answer) == score
        assert SIDE_BY_SIDE.select_answer(arrangement, score) == answer


@pytest.mark.parametrize(
    ("left_count", "right_count", "expected"),
    [(0, 0, ""), (19, 0, ""), (18, 2, ""), (19, 1, "side bias"), (0, 20, "side bias")],
)
def test_side_bias_requires_twenty_answers_above_the_limit(left_count, right_count, expected):
    answers = ["left"] * left_count + ["right"] * right_count
    assert SIDE_BY_SIDE.check_answers(SimpleNamespace(same_side_percent=90), answers) == expected


@pytest.mark.parametrize(("early_answers", "expected"), [(False, 5000), (True, 100)])
def test_early_answers_shorten_the_minimum_duration(early_answers, expected):
    options = SimpleNamespace(exposure_ms=5000, early_answers=early_answers)
    assert SIDE_BY_SIDE.get_min_duration_ms(options) == expected


def test_recorded_fields_match_model_columns():
    for name, (value_type, _) in RECORDED_COLUMNS.items():
        assert type(Trial._meta.get_field(name).to_python("1")) is value_type


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"chosen_side": "up"},
        {"chosen_side": "left\n"},
        {"chosen_side": "left", "interruption": "hidden"},
        {"chosen_side": "left", "adversarial_side": "left"},
        {"chosen_side": "left", "exposure_ms": float("nan")},
        {"chosen_side": "left", "response_ms": -1},
        {"chosen_side": "left", "scale": 0},
        {"interruption": "moved"},
    ],
)
def test_answer_schema_rejects_invalid_fields(fields):
    with pytest.raises(ValidationError):
        Answer(position=0, **fields)
