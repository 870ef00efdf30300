import subprocess
import sys

import pytest

from attacks.errors import AttackError
from attacks.specs import (
    BIM,
    MeasurementSpec,
    Parameter,
    list_parameters,
    parse_architecture,
    parse_setting,
)
from attacks.specs.defences import parse_defence
from attacks.specs.registry import BUILT_IN_SPECS


@pytest.mark.parametrize(
    ("text", "expected_name"),
    [
        ("bim4", "BIM4"),
        (" D2B30 ", "D2B30"),
        ("D²B 25", "D2B25"),
        ("BIM0.50", "BIM0.5"),
        ("hc.8", "HC0.8"),
        ("sparse", "Sparse"),
        ("Sparse5", "Sparse"),
        ("sparse 2", "Sparse2"),
        ("fs2", "FS2"),
        ("sm500", "SM500"),
    ],
)
def test_parse_setting_normalises_name(text, expected_name):
    assert parse_setting(text).name == expected_name


def test_bim_bound_rounds_down_to_grey_levels():
    bounds = [parse_setting(f"BIM{strength}").grey_levels for strength in (1, 2, 4, 8, 20)]
    assert bounds == [2, 5, 10, 20, 51]


def test_default_steps_depend_on_solver():
    assert parse_setting("D2B30").steps == 200
    assert parse_setting("D2B30", solver="barrier").steps == 1500
    assert parse_setting("D2B30", solver="barrier", steps=7).steps == 7


def test_planes_accept_list_or_string():
    for planes in (["conv1_2", "conv2_2"], "Conv1_2,conv2_2"):
        assert parse_setting("D2B30", planes=planes).plane_names == ("conv1_2", "conv2_2")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("PGD4", {}, "Unknown setting 'PGD4'"),
        ("BIM", {}, "Unknown setting"),
        ("FS3", {}, "strength"),
        ("SM0.5", {}, "strength"),
        ("HC80", {}, "less than 1"),
        ("BIM0", {}, "strength"),
        ("BIM4", {"bound": "min-max"}, "unknown key 'bound'"),
        ("BIM4", {"strength": 8}, "the number in the name"),
        ("BIM4", {"model": "../weights"}, "model"),
        ("D2B30", {"smoothing": float("nan")}, "finite"),
        ("D2B30", {"solver": "clipping"}, "one ResNet as both"),
        ("D2B30", {"barrier": "linear"}, "needs the barrier solver"),
    ],
)
def test_parse_setting_rejects_invalid_name_or_options(name, options, message):
    with pytest.raises(AttackError, match=message):
        parse_setting(name, **options)


def test_barrier_step_cost_includes_step_size_search():
    with_search, without_search = (
        parse_setting("D2B30", solver="barrier", step_size=size) for size in (0, 1)
    )
    assert with_search.estimate_step_cost(1) / without_search.estimate_step_cost(
        1
    ) == pytest.approx((800 + 1500) / 1500)


def test_list_parameters_reads_types_choices_and_defaults():
    parameters = {parameter.name: parameter for parameter in list_parameters(BIM)}
    assert list(parameters) == [*MeasurementSpec.model_fields, "strength", "steps"]
    description = BIM.model_fields["strength"].description
    assert parameters["strength"] == Parameter("strength", float, (), True, None, description)
    assert parameters["goal"].choices == ("targeted", "untargeted")
    assert parameters["goal"].value_type is str
    assert parameters["measure_planes"].value_type is bool
    assert parameters["steps"].default == 200


@pytest.mark.parametrize("spec_class", BUILT_IN_SPECS)
def test_built_in_parameters_have_descriptions(spec_class):
    assert all(parameter.description for parameter in list_parameters(spec_class))


@pytest.mark.parametrize(
    "name",
    ["resnet50", "resnet50.tv_in1k", "torchvision.resnet50", "torchvision.resnet50.IMAGENET1K_V2"],
)
def test_parse_architecture_removes_prefix_and_tag(name):
    assert parse_architecture(name) == "resnet50"


@pytest.mark.parametrize(
    ("name", "message"), [("transfer:../model", "not a valid model name"), ("png", "Unknown")]
)
def test_parse_defence_rejects_invalid_name(name, message):
    with pytest.raises(AttackError, match=message):
        parse_defence(name)


@pytest.mark.slow
def test_specs_and_metrics_import_no_slow_library():
    code = "import sys, attacks.results, attacks.specs; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert {"attacks.metrics", "scipy", "torch"} & set(output.split()) == {"attacks.metrics"}
