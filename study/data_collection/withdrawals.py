"""Erasing participants' data: a whole run on withdrawal, or only the ids after payment."""

from django.utils.crypto import constant_time_compare

from study.data_collection import progress
from study.errors import StudyError
from study.models import Participant, Study, Withdrawal
from study.storage import erasure
from study.storage.transactions import open_write_transaction
from study.trials import identities, quotas


def verify_secret(participant: Participant, withdrawal_secret: str | None) -> bool:
    """Return whether `withdrawal_secret` is the one that the participant enrolled with."""
    return withdrawal_secret is not None and constant_time_compare(
        identities.hash_text(withdrawal_secret), participant.withdrawal_digest
    )


def withdraw_participant(participant: Participant) -> None:
    """Erase the run, except for its keyed identity and what paying a finisher requires.

    The caller must hold the participant's row lock in a write transaction.
    """
    if participant.finished_at and participant.recruiter_id and not participant.is_returned:
        participant.encrypted_recruiter_id = identities.encrypt_id(participant.recruiter_id)
    participant.state = Participant.State.WITHDRAWN
    participant.recruiter_id = participant.browser = participant.failed_check = ""
    participant.recruiter_parameters = {}
    participant.setting = None
    participant.trials_planned = participant.trials_shown = 0
    participant.trials_done = participant.trials_answered = 0
    with quotas.recompute_tallies(participant):
        participant.save()
        participant.trials.all().delete()
    Withdrawal.objects.get_or_create(code=participant.code)
    erasure.purge_after_commit()


def withdraw_participant_by_id(participant_id: int) -> Participant:
    with open_write_transaction():
        participant = Participant.objects.select_for_update(no_key=True).get(pk=participant_id)
        withdraw_participant(participant)
    return participant


def remove_recruiter_ids(study: Study) -> int:
    """Erase every id of a closed study and keep the answers. Return the number of runs changed."""
    if study.state != Study.State.CLOSED:
        raise StudyError("Close the study and pay its participants before you remove their ids.")
    with open_write_transaction():
        active_count = progress.get_participants(study).filter(status="active").count()
        if active_count:
            raise StudyError(
                f"{active_count} participant(s) are still answering, and could not be paid "
                "without their ids. Try again when they have finished."
            )
        erased = {"recruiter_id": "", "encrypted_recruiter_id": "", "recruiter_parameters": {}}
        removed_count = study.participants.exclude(**erased).update(**erased)
        erasure.purge_after_commit()
    return removed_count
