"""Locking a study's row, and keeping the design of an opened study unchanged."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TypeVar

from cachetools import LRUCache, cached

from study.errors import StudyError
from study.models import Participant, Study, Tally
from study.storage import sql
from study.storage.transactions import open_write_transaction

T = TypeVar("T")


def lock_study_row(study: Study) -> Study:
    """Lock the row of `study` until the transaction ends, and return its current values."""
    query = f"SELECT {sql.format_columns(Study, 's')} FROM study_study s WHERE id = %s"
    rows = sql.execute_query(f"{query} {sql.format_row_lock('s')}", [study.pk])
    if not rows:
        raise StudyError(f"'{study.slug}' has been deleted.")
    return sql.build_instance(Study, rows[0])


@contextmanager
def lock_study(study: Study) -> Iterator[Study]:
    with open_write_transaction():
        yield lock_study_row(study)


@contextmanager
def lock_draft_study(study: Study) -> Iterator[None]:
    with lock_study(study) as current:
        require_draft(current)
        yield


def cache_if_frozen(function: Callable[[Study], T]) -> Callable[[Study], T]:
    """Cache a function of a frozen study's design. Callers must not modify the shared result."""
    cache = cached(LRUCache(16), lambda study: (study.pk, study.opened_at), threading.Lock())
    memoised = cache(function)
    return wraps(function)(lambda study: memoised(study) if study.frozen else function(study))


def require_draft(study: Study) -> None:
    if study.frozen:
        raise StudyError(
            f"'{study.slug}' has been opened, so its design is frozen. "
            "Clone it in the admin, or use another slug."
        )


def delete_test_participants(study: Study, *kinds: Participant.Kind) -> None:
    """Delete preview and simulated participants, whose trials break if a pair is deleted."""
    kinds = kinds or (Participant.Kind.PREVIEW, Participant.Kind.SIMULATED)
    study.participants.filter(kind__in=kinds).delete()
    Tally.objects.filter(pair__setting__study=study, kind__in=kinds).delete()
