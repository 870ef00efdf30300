"""The assignment of pairs, order and arrangements to a participant. It never reads answers."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from study.authoring import locking, photos
from study.errors import StudyError
from study.models import Pair, Participant, Study, Trial
from study.storage import sql
from study.trials import quotas


class CandidatePair(NamedTuple):
    pair_id: int
    setting_id: int
    photo_id: int
    # Usable and reserved ratings, in all and in the protocol's first arrangement.
    rating_count: int
    first_arrangement_count: int


class PlannedTrial(NamedTuple):
    kind: str
    photo_id: int
    pair_id: int | None
    adversarial_side: str


SETTING_ROW, PHOTO_ROW, RATING_COUNT_ROW = range(1, 4)
_get_reserved_photo_ids = locking.cache_if_frozen(photos.get_reserved_photo_ids)


class CandidatePool:
    """The main pairs that a participant may still be assigned."""

    def __init__(self, study: Study, kind: str) -> None:
        pairs = quotas.load_main_pair_arrays(study)
        # A column for each pair, and a row for each field of CandidatePair.
        self.table = np.vstack([*pairs, pairs.load_tallies(kind, ["held", "held_on_left"])])
        self.quota = study.ratings_per_pair
        self.rng = np.random.default_rng()

    def filter_candidates(self, row: int, ids: Collection[int], invert: bool = False) -> None:
        self.table = self.table[:, np.isin(self.table[row], list(ids), invert=invert)]

    def rank_by_deficit(self, row: int) -> list[int]:
        """Sort the ids in `row` by most ratings missing, then by fewest ratings per pair."""
        ids, groups, sizes = np.unique(self.table[row], return_inverse=True, return_counts=True)
        rating_counts = self.table[RATING_COUNT_ROW]
        deficits = np.bincount(groups, (self.quota - rating_counts).clip(min=0))
        mean_counts = np.bincount(groups, rating_counts) / sizes
        tie_breakers = self.rng.random(len(ids))
        return list(ids[np.lexsort((tie_breakers, mean_counts, -deficits))].tolist())

    def select_least_rated(self, count: int) -> list[CandidatePair]:
        """Select the least rated pair of each of `count` photos, and spread them over settings.

        Photos are ranked first: a participant sees each once, so each rating that one photo lacks
        costs a whole participant.
        """
        photo_ids = self.rank_by_deficit(PHOTO_ROW)[:count]
        # The loops use lists, because each numpy call releases the GIL while the study is locked.
        columns = self.table[:, np.isin(self.table[PHOTO_ROW], photo_ids)].T
        pairs_by_photo = defaultdict(list)
        for pair in map(CandidatePair._make, self.rng.permutation(columns).tolist()):
            pairs_by_photo[pair.photo_id].append(pair)
        setting_uses: defaultdict[int, int] = defaultdict(int)
        selected = []
        for photo_id in photo_ids:
            pairs = pairs_by_photo[photo_id]
            best = min(pairs, key=lambda pair: (pair.rating_count, setting_uses[pair.setting_id]))
            setting_uses[best.setting_id] += 1
            selected.append(best)
        return selected


def plan_trials(study: Study, kind: str) -> tuple[int | None, list[PlannedTrial]]:
    """Return a new run's setting id (None in a mixed design) and its trials.

    The caller must hold the study's row lock until the trials are in the tallies.
    """
    pool = CandidatePool(study, kind)
    if not pool.table.size:
        raise StudyError(
            photos.describe_photo_shortage(study)
            or f"'{study.slug}' has no pairs for main trials yet. Generate them first."
        )
    setting_id = None
    if study.design == Study.Design.ONE_SETTING:
        setting_id = pool.rank_by_deficit(SETTING_ROW)[0]
        pool.filter_candidates(SETTING_ROW, [setting_id])
    pairs = pool.select_least_rated(study.pairs_per_participant)
    _, catch_photo_ids = _get_reserved_photo_ids(study)
    trials = _plan_test_drives(study, pairs) + _plan_scored_trials(study, pairs, catch_photo_ids)
    return setting_id, trials


def insert_trials(trials: list[PlannedTrial], participant: Participant) -> None:
    """Insert `trials` at the end of the run. `participant.trials_planned` must include them."""
    defaults = {"participant_id": participant.pk, "chosen_side": "", "interruption": ""}
    rows = [
        {"position": position, **trial._asdict(), **defaults}
        for position, trial in enumerate(trials, start=participant.trials_planned - len(trials))
    ]
    sql.insert_rows(Trial, rows)


def add_replacement_trials(participant: Participant) -> None:
    """Append trials until the run has its full number of uninterrupted main and catch trials.

    A main trial is replaced only while there is an unseen photo. A catch trial is always replaced.
    """
    study = participant.study
    intact_kinds = dict(participant.trials.filter(interruption="").values_list("photo", "kind"))
    intact_counts = Counter(intact_kinds.values())
    main_count = max(0, study.pairs_per_participant - intact_counts[Trial.Kind.MAIN])
    catch_count = max(0, study.catch_trial_count - intact_counts[Trial.Kind.CATCH])

    pool = CandidatePool(study, participant.kind)
    seen_photo_ids = participant.trials.values_list("photo", flat=True)
    pool.filter_candidates(PHOTO_ROW, seen_photo_ids, invert=True)
    if participant.setting_id:
        pool.filter_candidates(SETTING_ROW, [participant.setting_id])
    unseen_pairs = pool.select_least_rated(main_count + catch_count) if pool.table.size else []
    _, reserved_ids = _get_reserved_photo_ids(study)
    catch_photo_ids = [pair.photo_id for pair in unseen_pairs[main_count:]]
    catch_photo_ids += [photo_id for photo_id in reserved_ids if photo_id not in intact_kinds]

    trials = _plan_scored_trials(study, unseen_pairs[:main_count], catch_photo_ids[:catch_count])
    participant.trials_planned += len(trials)
    insert_trials(trials, participant)


def _plan_scored_trials(
    study: Study, pairs: Sequence[CandidatePair], catch_photo_ids: Sequence[int]
) -> list[PlannedTrial]:
    """Plan main and catch trials in random order.

    Each pair gets the arrangement that it has had less often. Ties balance the run's arrangements.
    """
    first, second = study.get_protocol().arrangements
    imbalances = {pair: 2 * pair.first_arrangement_count - pair.rating_count for pair in pairs}
    tied_pairs = [pair for pair in pairs if imbalances[pair] == 0]
    in_first = {pair for pair in pairs if imbalances[pair] < 0}
    missing_count = (len(pairs) + random.randrange(2)) // 2 - len(in_first)
    in_first.update(random.sample(tied_pairs, max(0, min(len(tied_pairs), missing_count))))

    trials = []
    for pair in pairs:
        arrangement = first if pair in in_first else second
        trials.append(PlannedTrial(Trial.Kind.MAIN, pair.photo_id, pair.pair_id, arrangement))
    for photo_id in catch_photo_ids:
        arrangement = random.choice([first, second])
        trials.append(PlannedTrial(Trial.Kind.CATCH, photo_id, None, arrangement))
    random.shuffle(trials)
    return trials


@locking.cache_if_frozen
def _load_test_drive_pairs(study: Study) -> dict[int, dict[int, int]]:
    """Return the id of each test drive's pair, by photo id and then by setting id."""
    photo_ids, _ = _get_reserved_photo_ids(study)
    pairs = Pair.objects.filter(photo__in=photo_ids, left_out=False)
    pair_ids: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for pair_id, photo_id, setting_id in pairs.values_list("pk", "photo", "setting"):
        pair_ids[photo_id][setting_id] = pair_id
    return pair_ids


def _plan_test_drives(study: Study, main_pairs: Sequence[CandidatePair]) -> list[PlannedTrial]:
    """Plan test drives that cycle through the settings of `main_pairs`."""
    setting_ids = list({pair.setting_id for pair in main_pairs})
    random.shuffle(setting_ids)
    trials = []
    for index, (photo_id, by_setting) in enumerate(_load_test_drive_pairs(study).items()):
        pair_ids = [by_setting[pk] for pk in setting_ids if pk in by_setting]
        pair_ids = pair_ids or [random.choice(list(by_setting.values()))]
        pair_id = pair_ids[index % len(pair_ids)]
        arrangement = random.choice(study.get_protocol().arrangements)
        trials.append(PlannedTrial(Trial.Kind.TEST_DRIVE, photo_id, pair_id, arrangement))
    random.shuffle(trials)
    return trials
