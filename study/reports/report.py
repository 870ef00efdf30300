"""The numbers of a report on any table of judgements. The `formats` package only presents them."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

from study.analysis.options import Options
from study.analysis.summary import Analysis
from study.inputs.judgements import JudgementFile
from study.reports.codebook import PAIR_SUMMARIES, PairSummary, SettingRow

Rows = Iterable[Mapping[str, Any]]


class Report:
    def __init__(self, title: str, judgements: JudgementFile, options: Options) -> None:
        self.title = title
        self.options = options
        self.is_simulated = judgements.is_simulated
        self.skipped_counts = judgements.skipped_counts
        self.input_warnings = judgements.warnings
        self.labels = judgements.table.setting_names
        self.analysis = Analysis(
            judgements.table, options, judgements.successful, judgements.success_known
        )

    @cached_property
    def settings(self) -> dict[str, SettingRow]:
        summarise = self.analysis.summarise_setting
        return {
            label: SettingRow(setting=label, **summarise(label), **self._summarise_pairs(label))
            for label in self.labels
        }

    def _summarise_pairs(self, label: str) -> PairSummary:
        """Return only the success rate, which is all that judgements tell about their pairs."""
        return PAIR_SUMMARIES.build_row({"success": self.analysis.success_fractions.get(label)})

    @property
    def rated_settings(self) -> list[SettingRow]:
        return [row for row in self.settings.values() if row["judgements"]]

    @property
    def kept_judgement_count(self) -> int:
        return sum(row["judgements"] for row in self.settings.values())

    def build_tables(self) -> dict[str, Rows]:
        """Return each table's rows as an iterator, which does no work until it is consumed."""
        return {
            "preferences": self._mark_simulated(self.settings.values()),
            "comparisons": self._mark_simulated(map(asdict, self.analysis.comparisons)),
            "raters": self._mark_simulated(self.analysis.summarise_raters()),
        }

    def _mark_simulated(self, rows: Rows) -> Rows:
        return ({**row, "simulated": self.is_simulated} for row in rows)

    def to_json(self) -> dict[str, Any]:
        return {
            "simulated": self.is_simulated,
            **self.analysis.to_json(),
            "skipped": self.skipped_counts,
        }
