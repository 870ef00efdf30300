"""The table of defences and transfer."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from django.db.models import F

from attacks.specs.defences import parse_defence
from study.analysis.success import compute_success_rate
from study.generation.evaluations import get_current_evaluations
from study.models import Study
from study.reports.codebook import EVALUATIONS, DefenceRow, EvaluationRow
from study.trials import quotas


def load_evaluation_rows(study: Study) -> list[EvaluationRow]:
    rows = get_current_evaluations(study).order_by("defence", "pair__setting", "pair__photo__name")
    rows = rows.annotate(setting=F("pair__setting__label"), image=F("pair__photo__name"))
    return list(map(EVALUATIONS.build_row, rows.values(*EVALUATIONS.names)))


def summarise_study_defences(study: Study) -> list[DefenceRow]:
    """Return the same rows as the study's report, without the preference rates."""
    main_pairs = quotas.get_main_pairs(study).order_by("setting")
    keys = list(main_pairs.values_list("setting__label", "photo__name"))
    return summarise_evaluations(load_evaluation_rows(study), keys)


def summarise_evaluations(
    rows: Iterable[EvaluationRow], main_pairs: Iterable[tuple[str, str]]
) -> list[DefenceRow]:
    """Return a row for each defence and each setting of `main_pairs` (label, photo name).

    A setting without evaluations gets a row too, so that a partial run never appears complete.
    """
    images_by_setting = defaultdict(set)
    for setting, image in main_pairs:
        images_by_setting[setting].add(image)
    groups = defaultdict(list)
    for row in rows:
        if row["image"] in images_by_setting.get(row["setting"], ()):
            groups[row["defence"], row["setting"]].append(row)
    return [
        _summarise_group(defence, setting, groups[defence, setting], len(images))
        for defence in dict.fromkeys(defence for defence, _ in groups)
        for setting, images in images_by_setting.items()
    ]


def _summarise_group(
    defence: str, setting: str, rows: list[EvaluationRow], expected_count: int
) -> DefenceRow:
    return DefenceRow(
        defence=defence,
        title=parse_defence(defence).title,
        setting=setting,
        pairs=len(rows),
        expected_pairs=expected_count,
        complete=len(rows) == expected_count,
        success=compute_success_rate((row["success"], row["already_fooled"]) for row in rows),
        already_fooled=sum(row["already_fooled"] for row in rows),
        flagged=_average_flags(row["flagged"] for row in rows),
        false_alarms=_average_flags(row["real_flagged"] for row in rows),
        preference=None,
    )


def _average_flags(flags: Iterable[int | None]) -> float | None:
    known_flags = [flag for flag in flags if flag is not None]
    return fmean(known_flags) if known_flags else None
