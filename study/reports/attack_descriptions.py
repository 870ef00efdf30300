"""Describes each setting's attack, with the parameters that are needed to repeat it."""

from pathlib import PurePath

from django.utils.text import get_text_list

from attacks.errors import AttackError
from attacks.specs import SUPPLIED, MeasurementSpec, Spec, parse_architecture, parse_setting
from attacks.specs.baselines import BIM, FeatureSpace, HotCold, Semantic, Sparse
from attacks.specs.d2b import D2B
from attacks.specs.registry import BUILT_IN_SPECS
from study.formatting import format_count
from study.reports.dataset import JsonObject
from study.reports.local_paths import remove_directories
from study.reports.references import ATTACK_REFERENCES

# The keys of a setting in study.json that are not parameters of its attack.
STUDY_KEYS = ("name", "label", "skip_missing", "allow_misaligned")


def _get_parameters(setting: JsonObject) -> JsonObject:
    return {key: value for key, value in setting.items() if key not in STUDY_KEYS}


def parse_built_in_spec(setting: JsonObject) -> Spec | None:
    """Return None for supplied images, and for a plug-in whether or not it is installed."""
    try:
        spec = parse_setting(setting["name"], **_get_parameters(setting))
    except AttackError:
        return None
    return spec if type(spec) in BUILT_IN_SPECS else None


def format_classifier(setting: JsonObject) -> str:
    return _format_model(setting["model"], setting.get("checkpoint", ""))


def _format_model(model: str, checkpoint: str) -> str:
    # With a checkpoint, the name of the published weights would mislead.
    return f"{parse_architecture(model)} ({PurePath(checkpoint).name})" if checkpoint else model


def describe_goal(setting: JsonObject) -> str:
    if setting["goal"] == "targeted":
        return "targeted (the target class must rank first)"
    top = setting.get("top", MeasurementSpec().top)
    return f"untargeted (the true class must leave the top {top})"


def describe_attack(setting: JsonObject, provenance: JsonObject) -> str:
    """Return a noun phrase for the attack of `setting`; `provenance` is that of one pair."""
    if setting["name"] == SUPPLIED:
        return "images made outside whichreal, shown as supplied"
    calibration = provenance.get("calibration", {})
    spec = parse_built_in_spec(setting)
    if spec and spec.family in ATTACK_REFERENCES:
        return _describe_cited_attack(spec, calibration)
    parameters = [
        f"{key} = {value}"
        for key, value in remove_directories(_get_parameters(setting)).items()
        if key not in MeasurementSpec.model_fields
    ]
    source = "whichreal" if spec else "a plug-in"
    if plug_in := calibration.get("plug_in"):
        source = f"the plug-in {plug_in['package']} {plug_in['version']}"
    return f"{setting['name']} from {source}, with {get_text_list(parameters, 'and')}"


def _describe_cited_attack(spec: Spec, calibration: JsonObject) -> str:
    citation = ATTACK_REFERENCES[spec.family].citation
    steps = format_count(spec.step_count, "step")
    match spec:
        case BIM():
            return (
                f"the basic iterative method ({citation}), with an ℓ∞ bound of "
                f"{spec.grey_levels}/255 and up to {steps} of {spec.grey_levels / 4:g}/255"
            )
        case HotCold():
            return (
                f"the hot/cold attack ({citation}), with an SSIM of at least {spec.strength:g} "
                f"and {steps} of line search"
            )
        case Sparse():
            return (
                f"the sparse attack σ-PGD0 ({citation}), changing up to {spec.strength:g}% of the "
                f"pixels, with κ = {spec.kappa:g} and up to {steps}"
            )
        case FeatureSpace():
            return (
                f"the feature space attack ({citation}), changing each channel's mean and SD at "
                f"VGG16's relu{spec.strength + 1}_1 by a factor of up to {spec.factor:g}, in up to "
                f"{steps}, with {_describe_network('decoder', spec.decoder)}"
            )
        case Semantic():
            return (
                f"the semantic attack cAdv ({citation}), with no bound and {steps} of Adam at a "
                f"learning rate of {spec.learning_rate:g} on the hints "
                f"of {_describe_network('colouriser', spec.colouriser)}"
            )
        case D2B():
            return (
                f"the deep distribution bound attack ({citation}), "
                f"{_describe_d2b_bound(spec, calibration)}, and up to {steps}"
            )
    raise NotImplementedError(f"The attack family {spec.family} has no description.")


def _describe_network(kind: str, path: str) -> str:
    return f"the {kind} {PurePath(path).name}" if path else f"whichreal's {kind}"


def _describe_d2b_bound(spec: D2B, calibration: JsonObject) -> str:
    planes = get_text_list(list(calibration.get("planes", spec.plane_names)), "and")
    reference = _format_model(spec.reference, spec.reference_checkpoint)
    quantity = "quantile" if spec.bound == "quantile" else "min-max normalised value"
    bound = f"ε = {spec.strength / 100:g}"
    if spec.scale == "BIM4":
        bound = f"{spec.strength:g}% of the change that 20 steps of BIM at 10/255 cause"
        if epsilons := [f"{epsilon:.3g}" for epsilon in calibration.get("epsilon", [])]:
            bound += f" (ε = {get_text_list(epsilons, 'and')})"
    text = f"bounding the change of each neuron's {quantity} at {planes or 'the default planes'}"
    text += f" of {reference} by {bound}"
    if calibration.get("statistics_photos"):
        photos = format_count(calibration["statistics_photos"], "photo")
        text += f", with statistics {calibration['statistics']} from {photos}"
    solver = f"{spec.barrier} barrier" if spec.solver == "barrier" else spec.solver
    step_size = f" at a step size of {spec.step_size:g}/255" if spec.step_size else ""
    return f"{text}, a smoothing weight of {spec.smoothing:g}, the {solver} solver{step_size}"
