"""The checks, fixed before launch, that decide whether a finished run counts."""

from study.models import Participant, Trial
from study.storage import sql


def needs_replacements(participant: Participant) -> bool:
    """Return whether the run has interruptions, but few enough that it can still count."""
    return 0 < _count_interruptions(participant) <= participant.study.interruptions_allowed


def find_failed_check(participant: Participant) -> str:
    """Return the name of the first check that the run fails, or "" if it passes all."""
    study = participant.study
    protocol = study.get_protocol()
    query = """SELECT kind, adversarial_side, chosen_side FROM study_trial
        WHERE participant_id = %s AND chosen_side != ''"""
    rows = sql.execute_query(query, [participant.pk])
    catch_scores = [
        protocol.score_answer(arrangement, answer)
        for kind, arrangement, answer in rows
        if kind == Trial.Kind.CATCH
    ]
    if sum(catch_scores) > study.catch_misses_allowed:
        return "missed catch trials"
    # Catch trials stay unanswered only if interruptions went past the limit at some time.
    if (
        _count_interruptions(participant) > study.interruptions_allowed
        or len(catch_scores) < study.catch_trial_count
    ):
        return "too many interruptions"
    main_answers = [answer for kind, _, answer in rows if kind == Trial.Kind.MAIN]
    return protocol.check_answers(study, main_answers)


def _count_interruptions(participant: Participant) -> int:
    """Count interrupted trials. All those abandoned in one handover count as one."""
    query = """SELECT visit, position FROM study_trial
        WHERE participant_id = %s AND kind != %s AND interruption != ''"""
    rows = sql.execute_query(query, [participant.pk, Trial.Kind.TEST_DRIVE])
    return len({visit or position for visit, position in rows})
