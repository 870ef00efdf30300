"""The report on a study, which adds its pairs, participants, defences and display timing."""

from collections import Counter, defaultdict
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from study.analysis.judgements import Judgements
from study.analysis.options import Options
from study.inputs.judgements import JudgementFile
from study.models import Study
from study.protocols import get_protocol
from study.reports.codebook import PAIR_SUMMARIES, DefenceRow, PairRow, PairSummary
from study.reports.dataset import Dataset, load_dataset
from study.reports.defences import summarise_evaluations
from study.reports.pairs import summarise_pairs
from study.reports.report import Report, Rows

# At 60 Hz, plus a tolerance for the coarse clocks of some browsers.
ONE_FRAME_MS = 17.7
ANALYSIS_OPTIONS = ("outlier_rule", "outlier_threshold", "equivalence_margin", "baseline")


class StudyReport(Report):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.study = dataset.study
        self.protocol = get_protocol()
        self.counted_trials = [trial for trial in dataset.trials if not trial["excluded_reason"]]
        table = Judgements.from_columns(
            [trial["rater"] for trial in self.counted_trials],
            [trial["setting"] for trial in self.counted_trials],
            [trial["image"] for trial in self.counted_trials],
            [trial["chose_adversarial"] for trial in self.counted_trials],
        )
        successful = np.array([trial["success"] for trial in self.counted_trials], dtype=bool)
        skipped = Counter(filter(None, (trial["excluded_reason"] for trial in dataset.trials)))
        judgements = JudgementFile(table, successful, skipped, self.study["simulated"])
        options = Options(*(self.study[name] for name in ANALYSIS_OPTIONS))
        super().__init__(self.study["title"], judgements, options)
        self.labels = [setting["label"] for setting in self.study["settings"]]
        self.main_pairs = [pair for pair in dataset.pairs if pair["use"] == "main"]
        self.pairs_by_setting: dict[str, list[PairRow]] = {}
        for pair in self.main_pairs:
            self.pairs_by_setting.setdefault(pair["setting"], []).append(pair)
        self.pairs_left_out = sum(pair["use"] == "left out" for pair in dataset.pairs)

    def _summarise_pairs(self, label: str) -> PairSummary:
        pairs = self.pairs_by_setting.get(label)
        return summarise_pairs(pairs) if pairs else super()._summarise_pairs(label)

    @cached_property
    def defences(self) -> list[DefenceRow]:
        keys = [(pair["setting"], pair["image"]) for pair in self.main_pairs]
        rows = summarise_evaluations(self.dataset.evaluations, keys)
        return [row | {"preference": self.settings[row["setting"]]["rate"]} for row in rows]

    @property
    def incomplete_defence_titles(self) -> list[str]:
        return list(dict.fromkeys(row["title"] for row in self.defences if not row["complete"]))

    @cached_property
    def _choices_by_pair(self) -> dict[tuple[str, str], list[int | None]]:
        choices = defaultdict(list)
        for trial in self.counted_trials:
            choices[trial["setting"], trial["image"]].append(trial["chose_adversarial"])
        return choices

    def get_choices(self, pair: PairRow) -> list[int | None]:
        return self._choices_by_pair.get((pair["setting"], pair["image"]), [])

    @cached_property
    def pairs_under_quota(self) -> int:
        quota = self.study["ratings_per_pair"]
        return sum(len(self.get_choices(pair)) < quota for pair in self.main_pairs)

    @cached_property
    def outcome_counts(self) -> dict[str, int]:
        """The number of participants by status, with the name of any failed check appended."""
        outcomes = Counter(
            ": ".join(filter(None, [participant["status"], participant["failed_check"]]))
            for participant in self.dataset.participants
        )
        return dict(sorted(outcomes.items()))

    @cached_property
    def display(self) -> dict[str, Any]:
        """Timing and scale statistics of the counted trials; empty if no browser measured any."""
        records = [
            row["recorded"] for row in self.counted_trials if "exposure_ms" in row["recorded"]
        ]
        if not records:
            return {}
        errors_ms = [abs(record["exposure_ms"] - self.study["exposure_ms"]) for record in records]
        display = {
            "trials": len(records),
            "on_time": fmean(error_ms <= ONE_FRAME_MS for error_ms in errors_ms),
            **self.protocol.summarise_answers([record["chosen_side"] for record in records]),
            "scales": dict(sorted(Counter(str(record.get("scale")) for record in records).items())),
        }
        for name in ("exposure_ms", "longest_frame_ms", "response_ms"):
            values = [record.get(name, 0) for record in records]
            display[name] = np.percentile(values, [1, 50, 99]).tolist()
        return display

    def select_examples(self, label: str) -> list[PairRow]:
        """Return the setting's most and least often spotted pairs."""

        def get_sort_key(pair: PairRow) -> tuple[float, float]:
            choices = self.get_choices(pair)
            # With few ratings most pairs are tied; a higher SSIM then counts as harder to spot.
            return -choices.count(0) / len(choices), pair["metrics"]["ssim"]

        rated_pairs = filter(self.get_choices, self.pairs_by_setting.get(label, []))
        pairs = sorted(rated_pairs, key=get_sort_key)
        return pairs if len(pairs) < 2 else [pairs[0], pairs[-1]]

    def build_tables(self) -> dict[str, Rows]:
        removed = set(self.analysis.removed_raters)
        trials = ({**row, "outlier": row["rater"] in removed} for row in self.dataset.trials)
        tables = super().build_tables() | {
            "trials": self._mark_simulated(trials),
            "other_trials": self._mark_simulated(self.dataset.other_trials),
            "pairs": self.dataset.pairs,
            "participants": self._mark_simulated(self.dataset.participants),
        }
        if self.dataset.evaluations:
            tables["defences"] = self._mark_simulated(self.defences)
            tables["evaluations"] = self.dataset.evaluations
        return tables

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "attacks": {
                label: PAIR_SUMMARIES.flatten_row(summarise_pairs(pairs))
                for label, pairs in self.pairs_by_setting.items()
            },
            "defences": self.defences,
            "pairs_under_quota": self.pairs_under_quota,
            "participants": self.outcome_counts,
            "display": self.display,
        }


def load_report(study: Study, simulated: bool = False) -> StudyReport:
    return StudyReport(load_dataset(study, simulated))
