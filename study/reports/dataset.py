"""Loads the data of a study's report as plain rows, without any recruiter id."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import F, OuterRef, Subquery

import attacks
from attacks.results import get_result_columns
from study.analysis.options import METHOD_VERSION
from study.authoring import photos, study_files
from study.data_collection import progress
from study.models import Pair, Participant, Study, Trial
from study.protocols.recorded_fields import RECORDED_COLUMNS
from study.reports.codebook import PAIRS, EvaluationRow, PairRow, ParticipantRow, TrialRow
from study.reports.defences import load_evaluation_rows
from study.storage import image_store

JsonObject = dict[str, Any]


@dataclass(frozen=True)
class Dataset:
    # The study's configuration and state, as in a bundle's study.json.
    study: JsonObject
    pairs: list[PairRow]
    participants: list[ParticipantRow]
    trials: list[TrialRow]
    other_trials: list[TrialRow]
    evaluations: list[EvaluationRow]
    # By setting label: the provenance of the first pair, and the images' width and height.
    provenance: dict[str, JsonObject]
    image_sizes: dict[str, tuple[int, int]]
    read_image: Callable[[str], bytes]


def load_dataset(study: Study, simulated: bool = False) -> Dataset:
    kind = Participant.Kind.SIMULATED if simulated else Participant.Kind.REAL
    configuration = study_files.get_configuration(study)
    # Anyone who knows these can claim payment or credit.
    for name in Study.EXIT_OPTIONS:
        del configuration[name]
    configuration |= {"state": study.state, "simulated": simulated, "version": attacks.__version__}
    configuration["method_version"] = METHOD_VERSION
    pairs = _load_pairs(study)
    # Participants before trials, so that every trial of a finished participant is loaded.
    participants = _load_participants(study, kind)
    trials = list(_load_trials(study, kind, participants, pairs))
    sizes = study.settings.values_list("label", "width", "height")
    return Dataset(
        configuration,
        list(pairs.values()),
        list(participants.values()),
        [trial for trial in trials if trial["kind"] == Trial.Kind.MAIN],
        [trial for trial in trials if trial["kind"] != Trial.Kind.MAIN],
        load_evaluation_rows(study),
        _load_first_provenance(study),
        {label: (width, height) for label, width, height in sizes},
        image_store.read_png,
    )


def _load_first_provenance(study: Study) -> dict[str, JsonObject]:
    pairs = Pair.objects.filter(setting=OuterRef("pk"), left_out=False).order_by("photo__name")
    rows = study.settings.values_list("label", Subquery(pairs.values("provenance")[:1]))
    return {label: provenance for label, provenance in rows if provenance}


def _load_pairs(study: Study) -> dict[int, PairRow]:
    test_drive_photos, catch_photos = photos.get_reserved_photo_ids(study)
    uses = dict.fromkeys(test_drive_photos, "test drive") | dict.fromkeys(catch_photos, "catch")
    pairs = Pair.objects.with_metrics().filter(setting__study=study)
    fields = ["pk", "left_out", "image", "real_image", "setting__label", *get_result_columns()]
    fields += ["photo", "photo__name", "photo__label", "photo__target"]
    return {
        pair["pk"]: PAIRS.build_row(pair)
        | {
            "image": pair["photo__name"],
            "setting": pair["setting__label"],
            "use": "left out" if pair["left_out"] else uses.get(pair["photo"], "main"),
            "real_sha256": pair["real_image"],
            "adversarial_sha256": pair["image"],
            "labelled": pair["photo__label"] is not None,
            "target_supplied": pair["photo__target"] is not None,
        }
        for pair in pairs.order_by("setting", "photo__name").values(*fields)
    }


def _load_participants(study: Study, kind: str) -> dict[int, ParticipantRow]:
    participants = progress.get_participants(study, kind).order_by("pk")
    fields = ("pk", "status", "failed_check", "started_at", "finished_at", "browser")
    return {
        pk: ParticipantRow(
            rater=Participant(pk=pk).pseudonym,
            status=status,
            failed_check=failed_check,
            minutes=end and round((end - start).total_seconds() / 60, 2),
            browser=browser,
        )
        for pk, status, failed_check, start, end, browser in participants.values_list(*fields)
    }


def _load_trials(
    study: Study, kind: str, participants: dict[int, ParticipantRow], pairs: dict[int, PairRow]
) -> Iterator[TrialRow]:
    protocol = study.get_protocol()
    trials = Trial.objects.filter(
        participant__study=study,
        participant__kind=kind,
        participant__is_returned=False,
        stored_at__isnull=False,
    ).order_by("participant", "position")
    fields = ["participant", "pair", "kind", "position", *RECORDED_COLUMNS]
    for trial in trials.values(*fields, image=F("photo__name")):
        participant = participants.get(trial["participant"])
        if participant is None:
            continue
        pair = pairs.get(trial["pair"])
        answer = trial["chosen_side"]
        score = protocol.score_answer(trial["adversarial_side"], answer) if answer else None
        yield TrialRow(
            rater=participant["rater"],
            setting=pair["setting"] if pair else "",
            image=trial["image"],
            chose_adversarial=score,
            excluded_reason=_get_excluded_reason(trial["kind"], trial["interruption"], participant),
            outlier=None,
            success=(pair["success"] and not pair["already_fooled"]) if pair else None,
            kind=trial["kind"],
            position=trial["position"],
            recorded={name: trial[name] for name in RECORDED_COLUMNS if trial[name] is not None},
        )


def _get_excluded_reason(kind: str, interruption: str, participant: ParticipantRow) -> str:
    if kind != Trial.Kind.MAIN:
        return kind
    if interruption:
        return "interrupted"
    if participant["status"] == "excluded":
        return f"failed check: {participant['failed_check']}"
    return "" if participant["status"] == "finished" else "unfinished"
