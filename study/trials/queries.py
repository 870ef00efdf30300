"""The lookups of a study, a participant and a trial that participants' requests make."""

from typing import NamedTuple

from study.models import Participant, Study, Trial
from study.storage import sql
from study.trials.errors import AccessDeniedError, StudyNotFoundError
from study.trials.tokens import TokenClaims


class TrialImages(NamedTuple):
    trials_shown: int
    trials_done: int
    adversarial_side: str
    real_image: str
    # None in a catch trial.
    adversarial_image: str | None


def get_study_by_slug(slug: str) -> Study:
    query = f"SELECT {sql.format_columns(Study, 's')} FROM study_study s WHERE slug = %s"
    rows = sql.execute_query(query, [slug])
    if not rows:
        raise StudyNotFoundError
    return sql.build_instance(Study, rows[0])


def find_participant(study: Study, kind: str, identity: str) -> Participant | None:
    query = f"""SELECT {sql.format_columns(Participant, "p")} FROM study_participant p
        WHERE study_id = %s AND kind = %s AND identity = %s"""
    rows = sql.execute_query(query, [study.pk, kind, identity])
    if not rows:
        return None
    participant = sql.build_instance(Participant, rows[0])
    participant.study = study
    return participant


def has_taken_barred_study(study: Study, kind: str, identity: str) -> bool:
    query = """SELECT 1 FROM study_participant p
        JOIN study_study_barred_studies barred ON barred.to_study_id = p.study_id
        WHERE barred.from_study_id = %s AND kind = %s AND identity = %s
            AND (state != %s OR trials_done > 0)"""
    parameters = [study.pk, kind, identity, Participant.State.SCREENED_OUT]
    return bool(sql.execute_query(query, parameters))


def lock_participant(claims: TokenClaims) -> Participant:
    """Return the participant with `study` loaded. Lock their row until the transaction ends."""
    query = f"""SELECT {sql.format_columns(Participant, "p")}, {sql.format_columns(Study, "s")}
        FROM study_participant p JOIN study_study s ON s.id = p.study_id
        WHERE p.id = %s AND p.code = %s AND s.slug = %s {sql.format_row_lock("p")}"""
    rows = sql.execute_query(query, claims)
    if not rows:
        raise AccessDeniedError
    column_count = len(sql.list_field_names(Participant))
    participant = sql.build_instance(Participant, rows[0][:column_count])
    participant.study = sql.build_instance(Study, rows[0][column_count:])
    return participant


def get_trial_images(claims: TokenClaims, position: int) -> TrialImages:
    # PostgreSQL plans these subqueries in half the time of the equivalent joins.
    query = """SELECT p.trials_shown, p.trials_done, t.adversarial_side,
            COALESCE((SELECT real_image FROM study_pair WHERE id = t.pair_id),
                (SELECT image FROM study_photo WHERE id = t.photo_id)),
            (SELECT image FROM study_pair WHERE id = t.pair_id)
        FROM study_participant p JOIN study_trial t ON t.participant_id = p.id
        WHERE p.id = %s AND p.code = %s
            AND p.study_id = (SELECT id FROM study_study WHERE slug = %s) AND t.position = %s"""
    rows = sql.execute_query(query, [*claims, position])
    if not rows:
        raise AccessDeniedError
    return TrialImages(*rows[0])


def list_test_drives(participant: Participant) -> list[tuple[int, str, str]]:
    """List the position, the chosen side and the adversarial side of each test drive."""
    query = """SELECT position, chosen_side, adversarial_side FROM study_trial
        WHERE participant_id = %s AND kind = %s"""
    return sql.execute_query(query, [participant.pk, Trial.Kind.TEST_DRIVE])
