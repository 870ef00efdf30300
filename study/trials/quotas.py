"""The tallies of each pair's usable and reserved ratings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from django.db.models import QuerySet
from django.utils import timezone
from numpy.typing import NDArray

from study.authoring import locking, photos
from study.models import Pair, Participant, Study
from study.storage import sql
from study.storage.batches import split_into_batches

# Far longer than a break, and shorter than a recruiting service's time limit.
RESERVATION_TIMEOUT = timedelta(minutes=15)


def get_main_pairs(study: Study) -> QuerySet[Pair]:
    test_drive_photos, catch_photos = photos.get_reserved_photo_ids(study)
    return Pair.objects.filter(setting__study=study, left_out=False).exclude(
        photo__in=test_drive_photos + catch_photos
    )


class MainPairs(NamedTuple):
    """The id, the setting id and the photo id of each main pair, sorted by id."""

    ids: NDArray[np.int64]
    settings: NDArray[np.int64]
    photos: NDArray[np.int64]

    def load_tallies(self, kind: str, columns: list[str], min_usable: int = 0) -> NDArray[np.int64]:
        """Return a row for each of `columns`, with 0 for a pair that has no matching tally."""
        values = np.zeros((len(columns), len(self.ids)), np.int64)
        if len(self.ids):
            # A range is read faster than a join, though it may include other studies' pairs.
            tallies = sql.fetch_integer_columns(
                ["pair_id", *columns],
                "study_tally WHERE pair_id BETWEEN %s AND %s AND kind = %s AND usable >= %s",
                [int(self.ids[0]), int(self.ids[-1]), kind, min_usable],
            )
            indices = self.ids.searchsorted(tallies[0])
            is_main_pair = self.ids[indices] == tallies[0]
            values[:, indices[is_main_pair]] = tallies[1:, is_main_pair]
        return values


@locking.cache_if_frozen
def load_main_pair_arrays(study: Study) -> MainPairs:
    rows = list(get_main_pairs(study).order_by("pk").values_list("pk", "setting", "photo"))
    return MainPairs(*np.array(rows, np.int64).reshape(-1, 3).T.copy())


def is_full(study: Study) -> bool:
    pairs = load_main_pair_arrays(study)
    # Until the study is nearly full, one of the first 100 pairs is below its quota.
    first_pairs = MainPairs(*(column[:100] for column in pairs))
    return all(
        batch.load_tallies(Participant.Kind.REAL, ["usable"], study.ratings_per_pair).all()
        for batch in (first_pairs, pairs)
    )


def update_tallies(study: Study, participant_ids: Sequence[int], sign: int = 1) -> None:
    """Add the participants' usable and reserved ratings to the tallies, multiplied by `sign`.

    The caller must hold the study's row lock.
    """
    for batch in split_into_batches(participant_ids, sql.ROWS_PER_STATEMENT):
        sql.execute_query(
            f"""INSERT INTO study_tally (pair_id, kind, usable, held, held_on_left)
            SELECT t.pair_id, p.kind, {sign} * COUNT(*) FILTER (WHERE p.state = 'finished'),
                {sign} * COUNT(*), {sign} * COUNT(*) FILTER (WHERE t.adversarial_side = %s)
            FROM study_participant p JOIN study_trial t ON t.participant_id = p.id
            WHERE p.id IN ({sql.format_placeholders(len(batch))})
                AND t.kind = 'main' AND t.interruption = '' AND NOT p.is_returned
                AND (p.state = 'active' OR (p.state = 'finished' AND p.failed_check = ''))
            GROUP BY t.pair_id, p.kind
            ON CONFLICT (pair_id, kind) DO UPDATE SET
                usable = study_tally.usable + excluded.usable,
                held = study_tally.held + excluded.held,
                held_on_left = study_tally.held_on_left + excluded.held_on_left""",
            [study.get_protocol().arrangements[0], *batch],
        )


@contextmanager
def recompute_tallies(participant: Participant) -> Iterator[None]:
    """Keep the tallies consistent while the block changes the participant's state or main trials.

    The caller must hold the participant's row lock.
    """
    locking.lock_study_row(participant.study)
    update_tallies(participant.study, [participant.pk], -1)
    yield
    update_tallies(participant.study, [participant.pk])


def release_expired_reservations(study: Study, kind: str) -> None:
    """Mark participants who have been inactive for RESERVATION_TIMEOUT as lapsed."""
    query = """SELECT id FROM study_participant
        WHERE study_id = %s AND kind = %s AND state = 'active' AND seen_at < %s"""
    parameters = [study.pk, kind, timezone.now() - RESERVATION_TIMEOUT]
    if not sql.execute_query(f"{query} LIMIT 1", parameters):
        return
    with locking.lock_study(study):
        # A locked participant is answering right now, and may be waiting for the study's lock.
        row_lock = sql.format_row_lock("study_participant", skip_locked=True)
        participant_ids = [pk for (pk,) in sql.execute_query(f"{query} {row_lock}", parameters)]
        update_tallies(study, participant_ids, -1)
        Participant.objects.filter(pk__in=participant_ids).update(state=Participant.State.LAPSED)
