from collections.abc import Sequence
from statistics import fmean

from attacks.metrics import METRICS
from attacks.results import get_result_columns
from study.analysis.success import compute_success_rate
from study.formatting import format_number
from study.models import Setting
from study.reports.codebook import PAIRS, PairResult, PairSummary


def load_pair_results(setting: Setting) -> list[PairResult]:
    return list(map(PAIRS.build_row, setting.pairs.with_metrics().values(*get_result_columns())))


def summarise_pairs(pairs: Sequence[PairResult]) -> PairSummary:
    """Summarise a setting's `pairs`, at least one. A metric that any pair lacks has no mean."""
    labelled_count = sum(bool(pair.get("labelled")) for pair in pairs)
    # Without a label, the real image's prediction is used as the label, and cannot be wrong.
    misclassified_count = sum(pair["real_prediction"] != pair["label"] for pair in pairs)
    metric_names = [name for name in METRICS if all(name in pair["metrics"] for pair in pairs)]
    return PairSummary(
        pairs=len(pairs),
        success=compute_success_rate((pair["success"], pair["already_fooled"]) for pair in pairs),
        identical=sum(pair["metrics"]["linf"] == 0 for pair in pairs),
        already_fooled=sum(pair["already_fooled"] for pair in pairs),
        labelled=labelled_count,
        misclassified=misclassified_count if labelled_count or misclassified_count else None,
        confidence=fmean(pair["confidence"] for pair in pairs),
        metrics={name: fmean(pair["metrics"][name] for pair in pairs) for name in metric_names},
    )


def format_summary_line(setting: str, pairs: Sequence[PairResult]) -> str:
    summary = summarise_pairs(pairs)
    line = f"{setting}: {len(pairs)} pairs, success {format_number(summary['success'], '.0%')}"
    if summary["already_fooled"]:
        line += f" (besides {summary['already_fooled']} that already met the goal)"
    line += f", confidence {summary['confidence']:.1f}, SSIM {summary['metrics']['ssim']:.3f}"
    line += f", {fmean(pair['seconds'] for pair in pairs):.1f} s a pair"
    if summary["misclassified"]:
        line += f"; {summary['misclassified']} real photo(s) misclassified"
    if summary["identical"]:
        line += f"; {summary['identical']} pair(s) with identical images"
    return line
