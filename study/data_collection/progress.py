"""The progress of data collection: participants by status, and ratings against the quotas."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from django.db.models import Case, Count, FilteredRelation, Q, QuerySet, Sum, Value, When
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from study.models import Participant, Study
from study.trials import quotas

STATUSES = (
    "active",
    "finished",
    "excluded",
    "dropped out",
    "screened out",
    "returned",
    "withdrawn",
)
BURST_ENROLMENT_COUNT = 25
BURST_WINDOW = timedelta(seconds=5)


def get_participants(study: Study, kind: str = Participant.Kind.REAL) -> QuerySet[Any]:
    """Return the participants of `kind`, each annotated with a `status` from STATUSES."""
    State = Participant.State
    expired = Q(state=State.ACTIVE, seen_at__lt=timezone.now() - quotas.RESERVATION_TIMEOUT)
    status = Case(
        When(Q(is_returned=True) & ~Q(state=State.WITHDRAWN), then=Value("returned")),
        When(expired | Q(state=State.LAPSED), then=Value("dropped out")),
        When(Q(state=State.FINISHED) & ~Q(failed_check=""), then=Value("excluded")),
        default="state",
    )
    return study.participants.filter(kind=kind).annotate(status=status)


def is_enrolment_burst() -> bool:
    """Return whether BURST_ENROLMENT_COUNT participants enrolled within the last BURST_WINDOW."""
    start_times = Participant.objects.order_by("-pk").values_list("started_at", flat=True)
    oldest_times = start_times[BURST_ENROLMENT_COUNT - 1 : BURST_ENROLMENT_COUNT]
    return any(start_time > timezone.now() - BURST_WINDOW for start_time in oldest_times)


def count_participants(study: Study) -> dict[str, int]:
    counts = dict.fromkeys(STATUSES, 0)
    counts.update(get_participants(study).values_list("status").annotate(Count("pk")))
    counts["screened out"] += sum(count_screen_outs(study).values())
    return counts


def count_screen_outs(study: Study) -> dict[str, int]:
    """Count, by reason, the participants rejected before enrolment who did not enrol later."""
    screen_outs = study.screen_outs.exclude(identity__in=get_participants(study).values("identity"))
    return dict(screen_outs.values_list("reason").annotate(Count("pk")).order_by("reason"))


@dataclass(frozen=True)
class Quota:
    pair_count: int
    target_count: int
    # Usable ratings, not counting any beyond a pair's quota.
    usable_count: int


def get_setting_quotas(study: Study) -> dict[int, Quota]:
    real_tally = FilteredRelation("tallies", condition=Q(tallies__kind=Participant.Kind.REAL))
    usable_sum = Sum(Least(Coalesce("tally__usable", 0), study.ratings_per_pair))
    rows = quotas.get_main_pairs(study).annotate(tally=real_tally).values_list("setting")
    return {
        setting: Quota(pair_count, pair_count * study.ratings_per_pair, usable_count)
        for setting, pair_count, usable_count in rows.annotate(Count("pk"), usable_sum=usable_sum)
    }


def count_required_participants(study: Study, setting_quotas: dict[int, Quota]) -> int:
    """Return a lower bound on the number of further usable participants that fill the study."""
    if not setting_quotas:
        return 0
    pairs = quotas.load_main_pair_arrays(study)
    (usable,) = pairs.load_tallies(Participant.Kind.REAL, ["usable"])
    deficits = (study.ratings_per_pair - usable).clip(min=0)
    # One participant's trials all come from one group of pairs.
    groups = np.zeros_like(deficits) if study.design == Study.Design.MIXED else pairs.settings
    required_count = 0
    for group in np.unique(groups):
        in_group = groups == group
        _, photo_indices = np.unique(pairs.photos[in_group], return_inverse=True)
        photo_deficits = np.bincount(photo_indices, deficits[in_group])
        # Nobody sees a photo twice, so each missing rating of one photo takes a participant.
        min_count_by_total = np.ceil(photo_deficits.sum() / study.pairs_per_participant)
        required_count += int(max(min_count_by_total, photo_deficits.max()))
    return required_count
