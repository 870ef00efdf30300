"""The methods section of a paper, from the data of what was run."""

from collections import Counter, defaultdict
from statistics import median
from typing import Any

from django.template.loader import render_to_string
from django.utils.text import get_text_list

from attacks.images import SHORT_SIDE, SIZE
from attacks.metrics import METRICS
from attacks.specs import SUPPLIED
from attacks.specs.defences import parse_defence
from study.analysis import outliers
from study.authoring.texts import resolve_texts
from study.formatting import format_count, format_number
from study.models import Study
from study.reports import attack_descriptions
from study.reports.codebook import SettingRow
from study.reports.formats.text import SIMULATED_NOTICE
from study.reports.local_paths import remove_directories
from study.reports.references import ATTACK_REFERENCES, D2B_PAPER, DEFENCE_REFERENCES
from study.reports.report import Report
from study.reports.study_report import StudyReport

Context = dict[str, Any]
# The templates' line breaks are ignored; this character separates their paragraphs.
PARAGRAPH_MARK = "\f"
DEFENCE_DESCRIPTIONS = {
    "squeezing": "feature squeezing",
    "jpeg": "JPEG compression at quality 75",
    "hu": "the detector of criteria C1 and C2t",
    "hu-full": "the detector of criteria C1, C2t and C2u",
}


def render_methods(report: Report) -> str:
    analysis = report.analysis
    context: Context = {
        "report": report,
        "options": report.options,
        "paragraph": PARAGRAPH_MARK,
        "rater_count": len(analysis.table.rater_names),
        "can_filter": len(analysis.unfilterable_settings) < len(analysis.unfiltered_rates),
        "outliers": outliers,
        "study": None,
    }
    if isinstance(report, StudyReport):
        context |= {
            "study": report.study,
            "question": resolve_texts(report.study["texts"])["question"],
            "study_citation": D2B_PAPER.citation,
            **_describe_photos(report),
            **_describe_settings(report),
            **_describe_display(report),
            **_describe_participants(report),
            "defences": _describe_defences(report),
            "references": _list_references(report),
        }
    paragraphs = [SIMULATED_NOTICE] if report.is_simulated else []
    paragraphs += render_to_string("study/methods.txt", context).split(PARAGRAPH_MARK)
    return "\n\n".join(" ".join(text.split()) for text in paragraphs if text.strip())


def _describe_photos(report: StudyReport) -> Context:
    photos = {pair["image"]: pair for pair in report.main_pairs}.values()
    other_pairs = [pair for pair in report.dataset.pairs if pair["use"] in ("test drive", "catch")]
    settings = report.study["settings"]
    return {
        "photo_count": len(photos),
        "other_photo_count": len({pair["image"] for pair in other_pairs}),
        # Bundles of method version 1 do not record which labels and targets were supplied.
        "has_label_records": all(pair["labelled"] is not None for pair in photos),
        "labelled_count": sum(bool(pair["labelled"]) for pair in photos),
        "target_count": sum(bool(pair["target_supplied"]) for pair in photos),
        "has_targets": any(setting["goal"] == "targeted" for setting in settings),
        "has_generated": any(setting["name"] != SUPPLIED for setting in settings),
        "short_side": SHORT_SIDE,
        "crop_side": SIZE,
    }


def _describe_settings(report: StudyReport) -> Context:
    settings = []
    labels_by_deviations = defaultdict(list)
    for setting in report.study["settings"]:
        label = setting["label"]
        row = report.settings[label]
        pairs = report.pairs_by_setting.get(label, [])
        provenance = report.dataset.provenance.get(label, {})
        descriptions = {
            "attack": attack_descriptions.describe_attack(setting, provenance),
            "goal": attack_descriptions.describe_goal(setting),
            "classifier": attack_descriptions.format_classifier(setting),
            "attempt_count": len(pairs) - (row["already_fooled"] or 0),
            "unbounded_count": sum((pair["bound_use"] or 0) > 1 for pair in pairs),
            "means": _describe_means(row),
        }
        settings.append({**row, **descriptions})
        if deviations := remove_directories(provenance.get("differences_from_original")):
            labels_by_deviations["; ".join(deviations)].append(label)
    deviations = {
        text: get_text_list(labels, "and") for text, labels in labels_by_deviations.items()
    }
    return {"settings": settings, "deviations": deviations.items()}


def _describe_means(row: SettingRow) -> str:
    phrases = [f"confidence {format_number(row['confidence'], '.1f')}"]
    for name, mean in row["metrics"].items():
        metric = METRICS[name]
        phrases.append(
            f"{metric.long_label} {format_number(mean, metric.number_format)}{metric.unit}"
        )
    return get_text_list(list(phrases), "and")


def _describe_display(report: StudyReport) -> Context:
    image_sizes = report.dataset.image_sizes
    sizes = sorted({image_sizes[label] for label in report.pairs_by_setting})
    widths = []
    for trial in report.counted_trials:
        record = trial["recorded"]
        if record.get("scale") and record.get("device_pixel_ratio"):
            width, _ = image_sizes[trial["setting"]]
            widths.append(width * record["scale"] / record["device_pixel_ratio"])
    return {
        "image_sizes": get_text_list([f"{width} × {height}" for width, height in sizes], "or"),
        "widths": widths and {"min": min(widths), "median": median(widths), "max": max(widths)},
        "seconds": report.study["exposure_ms"] / 1000,
    }


def _describe_participants(report: StudyReport) -> Context:
    statuses = Counter(participant["status"] for participant in report.dataset.participants)
    recruiter = Study.Recruiter(report.study["recruiter"])
    photo_count = max(map(len, report.pairs_by_setting.values()), default=0)
    if report.study["design"] == Study.Design.MIXED:
        photo_count = len({pair["image"] for pair in report.main_pairs})
    trial_count = min(report.study["pairs_per_participant"], photo_count)
    phrases = {
        "active": "had not finished yet",
        "dropped out": "dropped out",
        "screened out": f"{'were' if statuses['screened out'] > 1 else 'was'} screened out",
        "withdrawn": "withdrew",
        "returned": "returned their submission",
    }
    not_counted = [f"{statuses[name]:,} {text}" for name, text in phrases.items() if statuses[name]]
    return {
        "trial_count": trial_count,
        "recruiter": "an open link" if recruiter == Study.Recruiter.LINK else recruiter.label,
        "joined_count": statuses.total(),
        "finished_count": statuses["finished"] + statuses["excluded"],
        "not_counted": get_text_list(list(not_counted), "and"),
        "exclusions": _describe_exclusions(report, trial_count, photo_count),
    }


def _describe_exclusions(report: StudyReport, trial_count: int, photo_count: int) -> str:
    """List the quality checks that a run of this design can fail, and how many runs did."""
    study = report.study
    catch_count = study["catch_trials"]
    allowed_misses = study["catch_misses_allowed"]
    limit = f"more than {allowed_misses}" if allowed_misses else "any"
    missed = f"{limit} of the {catch_count} catch trials" if catch_count > 1 else "the catch trial"
    min_trials = report.protocol.min_trials_for_checks
    checks = {
        "missed catch trials": (catch_count > allowed_misses, f"missed {missed}"),
        # A catch trial is replaced without limit, and a main trial while there are unseen photos.
        "too many interruptions": (
            catch_count or photo_count > study["interruptions_allowed"],
            f"interrupted more than {study['interruptions_allowed']} "
            f"main{' or catch' if catch_count else ''} trials",
        ),
        "side bias": (
            trial_count >= min_trials and study["same_side_percent"] < 100,
            f"chose one side in over {study['same_side_percent']}% of {min_trials} "
            "or more main trials",
        ),
    }
    phrases = []
    for name, (can_apply, text) in checks.items():
        count = report.outcome_counts.get(f"excluded: {name}", 0)
        if count or can_apply:
            phrases.append(f"{text} ({format_count(count, 'participant')})")
    return get_text_list(list(phrases), "or")


def _describe_defences(report: StudyReport) -> str:
    descriptions = []
    for name in dict.fromkeys(row["defence"] for row in report.defences):
        defence = parse_defence(name)
        details = []
        if defence.score_count:
            details.append(DEFENCE_REFERENCES[name].citation)
            details.append(f"set to flag {defence.false_alarm_rate:.0%} of real photos")
        if defence.title in report.incomplete_defence_titles:
            details.append("not all pairs")
        text = DEFENCE_DESCRIPTIONS.get(name, f"the classifier {defence.transfer_model}")
        descriptions.append(f"{text} ({'; '.join(details)})" if details else text)
    return get_text_list(list(descriptions), "and")


def _list_references(report: StudyReport) -> list[str]:
    specs = map(attack_descriptions.parse_built_in_spec, report.study["settings"])
    references = [D2B_PAPER, *(ATTACK_REFERENCES.get(spec.family) for spec in specs if spec)]
    references += [DEFENCE_REFERENCES.get(row["defence"]) for row in report.defences]
    return sorted({reference.entry for reference in references if reference})
