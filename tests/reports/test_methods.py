import pytest

from attacks.specs import parse_setting
from attacks.specs.registry import BUILT_IN_SPECS
from study.models import Pair, Trial
from study.reports.formats.methods import render_methods
from study.reports.references import ATTACK_REFERENCES
from study.reports.study_report import load_report
from tests.factories import enrol_participant, make_study, submit_answers

pytestmark = pytest.mark.django_db


def format_methods(study):
    return render_methods(load_report(study))


def make_attack_study(name, **options):
    study = make_study()
    study.settings.update(
        name=name, label="Mine", options=parse_setting(name, **options).dump_options()
    )
    return study


def test_attack_has_citation_bound_steps_goal_classifier_and_success():
    text = format_methods(make_attack_study("BIM8", steps=40, goal="untargeted"))
    assert (
        "Mine: the basic iterative method (Kurakin et al., 2017), with an ℓ∞ bound of 20/255 and "
        "up to 40 steps of 5/255; untargeted (the true class must leave the top 5) against "
        "resnet50.tv_in1k. It succeeded on 100% of 6 photos."
    ) in text
    assert "question “Which image looks real?”" in text
    assert "\nKurakin, A." in text


@pytest.mark.parametrize("family", BUILT_IN_SPECS)
def test_methods_describe_and_cite_built_in_attack(family):
    text = format_methods(make_attack_study(family.example, steps=17))
    (paragraph,) = (line for line in text.splitlines() if line.startswith("Mine: "))
    assert "17 steps" in paragraph
    first_author = paragraph.partition("(")[2].split()[0]
    assert f"\n{first_author}, " in text


def test_d2b_has_calibrated_bounds_and_deviations():
    study = make_attack_study("D2B30")
    calibration = {"planes": ["conv1_2", "conv2_2"], "epsilon": [0.125, 0.25]}
    Pair.objects.update(
        provenance={"calibration": calibration, "differences_from_original": ["it is ours"]}
    )
    text = format_methods(study)
    assert "at conv1_2 and conv2_2 of vgg16.tv_in1k by 30%" in text
    assert "(ε = 0.125 and 0.25)" in text
    assert "In Mine, it is ours." in text


def test_plug_in_has_parameters_without_local_directories():
    study = make_study()
    options = parse_setting("BIM1").dump_options() | {"mask": "/home/jane/mask.npy"}
    study.settings.update(name="Patch3", options=options)
    assert "Patch3 from a plug-in, with steps = 200 and mask = mask.npy;" in format_methods(study)


def test_built_in_attack_without_reference_has_generic_description(monkeypatch):
    monkeypatch.delitem(ATTACK_REFERENCES, "BIM")
    text = format_methods(make_attack_study("BIM8", steps=40))
    assert "Mine: BIM8 from whichreal, with steps = 40;" in text


def test_display_size_is_measured():
    study = make_study()
    submit_answers(enrol_participant(study))
    Trial.objects.update(scale=3, device_pixel_ratio=2)
    assert "all were shown 336 CSS pixels wide" in format_methods(study)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"photo_count": 6, "catch_trials": 0}, set()),
        ({"photo_count": 21, "catch_trials": 0}, {"interrupted more"}),
        ({"photo_count": 22, "catch_trials": 0}, {"interrupted more", "chose one side"}),
        ({"photo_count": 22, "catch_trials": 0, "same_side_percent": 100}, {"interrupted more"}),
        ({"catch_trials": 2}, {"missed any", "interrupted more"}),
        ({"catch_trials": 2, "catch_misses_allowed": 2}, {"interrupted more"}),
    ],
)
def test_only_exclusions_that_can_apply_are_listed(options, expected):
    text = format_methods(make_study(**options))
    phrases = ("missed any", "interrupted more", "chose one side")
    assert {phrase for phrase in phrases if phrase in text} == expected
    assert ("missed" in text) == ("missed any" in expected)
