"""Simulated participants who fill a study in bursts, as those of a recruiting service do."""

import random
from collections import Counter
from datetime import timedelta
from functools import partial

from django.db.models import Count, F, Q

from study.data_collection import progress
from study.models import Participant, Tally, Trial
from study.trials import quotas
from tests.factories import choose_adversarial, choose_real, enrol_participant, submit_answers

DROP_OUT_FRACTION = 0.3
CARELESS_FRACTION = 0.05
BURST_SIZE = 30


def fill_study(study, interrupted_fraction=0.0):
    """Enrol as many participants as the admin advises, until every pair has its quota."""
    rng = random.Random(0)

    def choose_honestly(trial):
        if rng.random() < interrupted_fraction:
            return {"interruption": "hidden"}
        is_fooled = trial.kind != Trial.Kind.CATCH and rng.random() < 0.3
        choose = choose_adversarial if is_fooled else choose_real
        return choose(trial) | {
            "exposure_ms": rng.gauss(study.exposure_ms, 4),
            "longest_frame_ms": 17,
            "scale": 2,
            "response_ms": rng.uniform(300, 2000),
        }

    def choose_carelessly(sides, trial):
        return {"chosen_side": rng.choice(sides)}

    def count_required_participants():
        return progress.count_required_participants(study, progress.get_setting_quotas(study))

    while required_count := count_required_participants():
        burst_size = min(BURST_SIZE, required_count - progress.count_participants(study)["active"])
        burst = [enrol_participant(study) for _ in range(burst_size)]
        rng.shuffle(burst)
        for participant in burst:
            draw = rng.random()
            if draw < DROP_OUT_FRACTION:
                trial_count = rng.randrange(1, participant.trials_planned)
                submit_answers(participant, choose_honestly, trial_count)
            elif draw < DROP_OUT_FRACTION + CARELESS_FRACTION:
                sides = rng.choice([["left"], ["left", "right"]])
                submit_answers(participant, partial(choose_carelessly, sides))
            else:
                submit_answers(participant, choose_honestly)
        # A drop-out's reservations expire only after the next burst.
        active = study.participants.filter(state=Participant.State.ACTIVE)
        active.update(seen_at=F("seen_at") - quotas.RESERVATION_TIMEOUT / 2 - timedelta(seconds=1))


def has_consistent_tallies():
    """Return whether the incrementally updated tallies equal a recount from the trials."""
    usable_counts = Counter()
    total_counts = Counter()
    left_counts = Counter()
    is_usable = Q(participant__state="finished", participant__failed_check="")
    trials = Trial.objects.filter(
        is_usable | Q(participant__state="active"),
        participant__is_returned=False,
        kind="main",
        interruption="",
    )
    for trial in trials.select_related():
        key = (trial.pair_id, trial.participant.kind)
        usable_counts[key] += trial.participant.state == "finished"
        total_counts[key] += 1
        left_counts[key] += trial.adversarial_side == "left"
    expected = {
        (*key, usable_counts[key], total_counts[key], left_counts[key]) for key in total_counts
    }
    tallies = Tally.objects.values_list("pair", "kind", "usable", "held", "held_on_left")
    return {row for row in tallies if any(row[2:])} == expected


def audit_study(study):
    """Summarise the assignment from the trials, independently of the tallies."""
    participants = study.participants.filter(state="finished", failed_check="")
    trials = Trial.objects.filter(participant__in=participants, kind="main", interruption="")
    rows = trials.values_list("pair").annotate(
        Count("pk"), left_count=Count("pk", filter=Q(adversarial_side="left"))
    )
    counts_by_pair = {pair_id: (count, left_count) for pair_id, count, left_count in rows}
    pair_ids = quotas.get_main_pairs(study).values_list("pk", flat=True)
    pairs = [counts_by_pair.get(pair_id, (0, 0)) for pair_id in pair_ids]
    rating_counts, left_counts = zip(*pairs, strict=True)
    balanced_count = sum(abs(2 * left_count - count) <= 1 for count, left_count in pairs)
    view_counts = Counter(
        Trial.objects.filter(participant__study=study).values_list("participant", "photo")
    )
    return {
        "joined": study.participants.count(),
        "usable participants": participants.count(),
        "pairs under quota": sum(count < study.ratings_per_pair for count in rating_counts),
        "photos seen twice": sum(count > 1 for count in view_counts.values()),
        "adversarial on the left": sum(left_counts) / sum(rating_counts),
        "pairs with balanced sides": balanced_count / len(pairs),
    }
