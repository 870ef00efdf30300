"""Simulated participants without a server. Their tallies and reports are separate."""

import random
import secrets
from statistics import NormalDist
from typing import Any

from attacks.results import Progress, ignore_progress
from study.authoring import locking
from study.models import Participant, Study, Trial
from study.protocols import get_protocol
from study.storage.transactions import open_write_transaction
from study.trials import answers, tokens
from study.trials.enrolment import Enrolment
from study.trials.schemas import MAX_ANSWERS_PER_MESSAGE, Answer, EnrolmentRequest, SyncRequest

SIMULATED_VISIT = "simulated-visitor"
# An invented observer gives the report plausible data: the lower a pair's SSIM, the less often its
# adversarial image passes as real. Both values are on the probit scale.
PROBIT_PER_SSIM = 5
PARTICIPANT_BIAS_SD = 0.45


def simulate_answers(participant_id: int) -> list[dict[str, Any]]:
    bias = random.normalvariate(0, PARTICIPANT_BIAS_SD)
    trials = Trial.objects.filter(participant=participant_id).order_by("position")
    rows = trials.values_list("position", "adversarial_side", "pair__ssim")
    simulated_answers = []
    for position, arrangement, ssim in rows:
        probability = NormalDist().cdf(bias - PROBIT_PER_SSIM * (1 - ssim)) if ssim else 0
        answer = get_protocol().select_answer(arrangement, int(random.random() < probability))
        simulated_answers.append({"position": position, "chosen_side": answer})
    return simulated_answers


def build_enrolment_request(study: Study) -> dict[str, Any]:
    access_token = tokens.sign_access_token(study, Participant.Kind.SIMULATED)
    return {"key": secrets.token_hex(16), "study_pass": access_token, "consent": True}


def simulate_participants(
    study: Study, participant_count: int, progress: Progress = ignore_progress
) -> int:
    """Replace the study's simulated participants, and return the number of stored answers."""
    locking.delete_test_participants(study, Participant.Kind.SIMULATED)
    for finished_count in range(participant_count):
        progress("Rehearsing", finished_count / participant_count)
        with open_write_transaction():
            _simulate_run(study)
    return count_stored_answers(study)


def count_stored_answers(study: Study) -> int:
    trials = Trial.objects.filter(participant__study=study, participant__kind="simulated")
    return trials.exclude(chosen_side="").count()


def _simulate_run(study: Study) -> None:
    request = EnrolmentRequest(**build_enrolment_request(study))
    participant = Enrolment(study, request).resume_or_enrol()
    assert isinstance(participant, Participant)
    run_answers = [Answer(**fields) for fields in simulate_answers(participant.pk)]
    answers.apply_sync_request(participant, SyncRequest(visit=SIMULATED_VISIT, resume=True))
    for start in range(0, len(run_answers), MAX_ANSWERS_PER_MESSAGE):
        batch = run_answers[start : start + MAX_ANSWERS_PER_MESSAGE]
        answers.apply_sync_request(participant, SyncRequest(visit=SIMULATED_VISIT, answers=batch))
