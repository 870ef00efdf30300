"""Storing answers: each exactly once, in order, and only from the visit that it was issued to."""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef
from django.utils import timezone

from study.models import Participant, Trial
from study.storage import sql
from study.trials import assignment, handover, quality_checks, queries, quotas, recruiting
from study.trials.schemas import Answer, SyncRequest

RUNNING_STATES = (Participant.State.ACTIVE, Participant.State.LAPSED)
PROGRESS_FIELDS = (
    *("state", "seen_at", "finished_at", "failed_check", "completion_code"),
    *("visit", "handover_requested_at", "browser"),
    *("trials_planned", "trials_shown", "trials_done", "trials_answered"),
)


@dataclass(frozen=True)
class RunState:
    # Every trial before this position is stored durably.
    done: int
    planned: int
    # Sent when a run starts or resumes.
    test_drives: int | None
    # For the test drives among the message's answers: whether the real image was chosen.
    correct: dict[int, bool]
    # The message asked to resume, but another visit has yet to close the run.
    waiting: bool
    # The message's visit must show no further trial.
    superseded: bool
    exit: recruiting.Exit | None


def apply_sync_request(
    participant: Participant, message: SyncRequest, browser: str = ""
) -> RunState:
    """Apply `message` to the run. Repeating a message changes nothing.

    The caller must hold the participant's row lock in a transaction.
    """
    if message.answers and message.visit != participant.visit:
        _store_late_answers(participant, message)
    if participant.state in RUNNING_STATES:
        _advance_run(participant, message, browser)

    study = participant.study
    positions = {answer.position for answer in message.answers}
    has_test_drive = any(position < study.test_drives for position in positions)
    test_drives = queries.list_test_drives(participant) if message.resume or has_test_drive else []
    is_active_visit = message.visit == participant.visit
    return RunState(
        done=participant.trials_done,
        planned=participant.trials_planned,
        test_drives=len(test_drives) if message.resume else None,
        correct={
            position: not study.get_protocol().score_answer(arrangement, answer)
            for position, answer, arrangement in test_drives
            if answer and position in positions
        },
        waiting=message.resume and not is_active_visit and participant.state in RUNNING_STATES,
        superseded=not is_active_visit or participant.handover_requested_at is not None,
        exit=recruiting.get_participant_exit(participant),
    )


def _advance_run(participant: Participant, message: SyncRequest, browser: str) -> None:
    initial_progress = _get_progress(participant)
    is_active_visit = message.visit == participant.visit
    accepted = _accept_answers(participant, message.answers) if is_active_visit else []
    abandoned = handover.update_active_visit(participant, message, browser)

    has_activity = bool(accepted) or message.resume
    is_returning = has_activity and participant.state == Participant.State.LAPSED
    is_interrupted = bool(abandoned.positions) or any(answer.interruption for answer in accepted)
    is_last = participant.trials_done == participant.trials_planned
    is_screened_out = is_active_visit and message.screen_out
    changes_tallies = is_returning or is_interrupted or is_last or is_screened_out

    with quotas.recompute_tallies(participant) if changes_tallies else nullcontext():
        now = timezone.now()
        for answer in accepted:
            _store_answer(participant, answer)
        if abandoned.positions:
            participant.trials.filter(position__in=abandoned.positions).update(
                interruption=abandoned.interruption, visit=abandoned.visit, stored_at=now
            )
        if (is_interrupted or is_last) and quality_checks.needs_replacements(participant):
            assignment.add_replacement_trials(participant)

        if has_activity:
            participant.state = Participant.State.ACTIVE
            participant.seen_at = now
        if participant.trials_done == participant.trials_planned:
            participant.state = Participant.State.FINISHED
            participant.finished_at = now
            participant.completion_code = participant.study.completed_code
            participant.failed_check = quality_checks.find_failed_check(participant)
        elif is_screened_out:
            participant.state = Participant.State.SCREENED_OUT
            participant.failed_check = "window too small"
        _save_progress(participant, initial_progress)


def _accept_answers(participant: Participant, answers: list[Answer]) -> list[Answer]:
    """Advance `trials_done` past the answers that come next, and return them."""
    accepted = []
    for answer in sorted(answers, key=lambda answer: answer.position):
        if answer.position == participant.trials_done < participant.trials_planned:
            if answer.chosen_side and not _has_time_elapsed(participant):
                break
            accepted.append(answer)
            participant.trials_done += 1
            participant.trials_answered += bool(answer.chosen_side)
    return accepted


def _store_late_answers(participant: Participant, message: SyncRequest) -> None:
    """Store the choices that `message.visit` made while offline, before it lost the run."""
    choices = {answer.position: answer for answer in message.answers if answer.chosen_side}
    unanswered = participant.trials.filter(visit=message.visit, chosen_side="")
    # A catch trial whose replacement has the same photo would count that photo twice.
    repeats = participant.trials.filter(photo=OuterRef("photo"), position__gt=OuterRef("position"))
    late_trials = unanswered.filter(~Exists(repeats), position__in=choices)
    positions = sorted(late_trials.values_list("position", flat=True))
    if not positions:
        return
    initial_progress = _get_progress(participant)
    with quotas.recompute_tallies(participant):
        for position in positions:
            if _has_time_elapsed(participant):
                _store_answer(participant, choices[position])
                participant.trials_answered += 1
        if participant.state == Participant.State.FINISHED:
            participant.failed_check = quality_checks.find_failed_check(participant)
        _save_progress(participant, initial_progress)


def _store_answer(participant: Participant, answer: Answer) -> None:
    values = answer.model_dump(exclude={"position"}) | {"stored_at": timezone.now()}
    sql.update_row(Trial, values, participant_id=participant.pk, position=answer.position)


def _get_progress(participant: Participant) -> dict[str, Any]:
    return {name: getattr(participant, name) for name in PROGRESS_FIELDS}


def _save_progress(participant: Participant, initial_progress: dict[str, Any]) -> None:
    """Write the fields that differ from `initial_progress`. A poll changes none."""
    progress = _get_progress(participant)
    changes = {name: value for name, value in progress.items() if value != initial_progress[name]}
    if changes:
        sql.update_row(Participant, changes, id=participant.pk)


def _has_time_elapsed(participant: Participant) -> bool:
    """Return whether the run is old enough for one more answer. Retries arrive in bursts."""
    trial_ms = participant.study.get_protocol().get_min_duration_ms(participant.study)
    min_duration = timedelta(milliseconds=trial_ms * (participant.trials_answered + 1))
    is_simulated = participant.kind == Participant.Kind.SIMULATED
    return is_simulated or timezone.now() - participant.started_at >= min_duration
