"""The rows of the exported tables. Each field declares a column's name, type and description."""

from typing import Annotated, Any, TypedDict

from attacks.metrics import CORE_METRIC_NAMES, METRICS
from study.analysis.results import Comparison, RaterRow, SettingSummary
from study.inputs.tables import encode_csv
from study.protocols.recorded_fields import RECORDED_COLUMNS
from study.reports.schema import OPTIONAL, Column, Schema

RaterName = Annotated[str, "The participant's pseudonym."]
SettingLabel = Annotated[str, "The setting's label."]
PhotoName = Annotated[str, "The photo's name."]
DefenceName = Annotated[str, "squeezing, jpeg, hu, hu-full, or transfer: and the other classifier."]
SIMULATED = Column("simulated", int, "1 if no person gave the answer.")
METRIC_COLUMNS = [
    Column(name, metric.value_type, metric.description, name not in CORE_METRIC_NAMES)
    for name, metric in METRICS.items()
]
MEAN_COLUMNS = [Column(name, float, f"The mean of the pairs' {name}.") for name in METRICS]
RECORDED = [Column(name, *declaration) for name, declaration in RECORDED_COLUMNS.items()]


class TrialRow(TypedDict):
    rater: RaterName
    setting: SettingLabel
    image: PhotoName
    chose_adversarial: Annotated[
        int | None, "1 if the adversarial image was picked as real; empty if interrupted."
    ]
    excluded_reason: Annotated[str, "Why the trial does not count. Empty if it does."]
    outlier: Annotated[
        int | None, "1 if the outlier rule removed the rater from the filtered rates."
    ]
    success: Annotated[int | None, "1 if the attack met its goal and the real image did not."]
    kind: Annotated[str, "main, test drive or catch."]
    position: Annotated[int, "The trial's place in the participant's run, from 0."]
    recorded: Annotated[dict[str, Any], RECORDED]


class PairResult(TypedDict):
    image: PhotoName
    setting: SettingLabel
    label: Annotated[int, "The true ImageNet class, from 0; without a label, real_prediction."]
    target: Annotated[int | None, "The target class, from 0; empty for an untargeted attack."]
    prediction: Annotated[int, "The classifier's top class for the adversarial image."]
    confidence: Annotated[float, "The logit gap, which is positive exactly on success."]
    success: Annotated[int, "1 if the adversarial image meets the goal."]
    real_prediction: Annotated[int, "The classifier's top class for the real image."]
    already_fooled: Annotated[int, "1 if the real image meets the goal too."]
    metrics: Annotated[dict[str, float], METRIC_COLUMNS]
    seconds: Annotated[float, "The pair's share of its batch's solving time."]
    bound_use: Annotated[
        float | None, "For D²B, the share of its bound that is used. Above 1 it is broken."
    ]


class PairRow(PairResult):
    use: Annotated[str, "main, test drive, catch or left out. Only main pairs enter the figures."]
    real_sha256: Annotated[str, "The real PNG's hash, which is its name in stimuli/."]
    adversarial_sha256: Annotated[str, "The same for the adversarial PNG."]
    labelled: Annotated[int | None, "1 if the photo came with a label.", OPTIONAL]
    target_supplied: Annotated[
        int | None, "1 if the photo came with a target. Other targets are drawn.", OPTIONAL
    ]


class ParticipantRow(TypedDict):
    rater: RaterName
    status: Annotated[
        str, "active, finished, excluded, dropped out, screened out, returned or withdrawn."
    ]
    failed_check: Annotated[str, "The check that excluded them or screened them out."]
    minutes: Annotated[float | None, "From consent to the last answer, if they finished."]
    browser: Annotated[
        str, "The family and major version of each browser that took trials.", OPTIONAL
    ]


class PairSummary(TypedDict):
    pairs: Annotated[int | None, "The number of pairs in the main trials."]
    success: Annotated[
        float | None,
        "The share of attacks that succeeded, of photos not already fooling the model.",
    ]
    identical: Annotated[int | None, "The pairs whose two images are the same."]
    already_fooled: Annotated[int | None, "The photos whose real image met the goal."]
    labelled: Annotated[int | None, "The photos that came with a label."]
    misclassified: Annotated[
        int | None, "Of those, the ones whose real image has another top class."
    ]
    confidence: Annotated[float | None, "The mean of the pairs' confidence."]
    metrics: Annotated[dict[str, float], MEAN_COLUMNS]


class SettingKey(TypedDict):
    setting: SettingLabel


class SettingRow(SettingKey, SettingSummary, PairSummary):
    pass


class EvaluationRow(TypedDict):
    defence: DefenceName
    setting: SettingLabel
    image: PhotoName
    success: Annotated[
        int,
        "1 if the adversarial image still meets the goal and no detector flags it. "
        "JPEG is no detector.",
    ]
    already_fooled: Annotated[int, "1 if the real image meets the goal under this defence."]
    flagged: Annotated[
        int | None, "1 if it is detected, or JPEG changes its top class. Empty for transfer."
    ]
    real_flagged: Annotated[int | None, "The same for the real image."]


class DefenceRow(TypedDict):
    defence: DefenceName
    title: str
    setting: SettingLabel
    preference: Annotated[float | None, "The setting's preference rate, without outlier raters."]
    pairs: Annotated[int, "The pairs of the main trials that were tried."]
    expected_pairs: Annotated[int, "All pairs of the setting's main trials."]
    complete: Annotated[int, "0 if the run was cancelled, failed or is still going."]
    success: Annotated[
        float | None, "The share that still succeed, of photos not already fooling the model."
    ]
    already_fooled: Annotated[int, "The photos whose real image meets the goal under this defence."]
    flagged: Annotated[float | None, "The share of adversarial images that are flagged."]
    false_alarms: Annotated[float | None, "The share of real images that are flagged."]


TRIALS = Schema(TrialRow, SIMULATED)
PAIRS = Schema(PairRow)
PAIR_SUMMARIES = Schema(PairSummary)
EVALUATIONS = Schema(EvaluationRow)
TABLES: dict[str, Schema] = {
    "preferences": Schema(SettingRow, SIMULATED),
    "comparisons": Schema(Comparison, SIMULATED),
    "raters": Schema(RaterRow, SIMULATED),
    "trials": TRIALS,
    "other_trials": TRIALS,
    "pairs": PAIRS,
    "participants": Schema(ParticipantRow, SIMULATED),
    "defences": Schema(DefenceRow, SIMULATED),
    "evaluations": EVALUATIONS,
}


def render_codebook() -> bytes:
    rows = (
        (f"{name}.csv", column.name, column.value_type.__name__, column.description)
        for name, schema in TABLES.items()
        for column in schema.columns
    )
    return encode_csv(["file", "column", "type", "meaning"], rows)
