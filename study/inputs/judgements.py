"""Reading a table of judgements, from whichreal or from any other study."""

import re
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from unicodedata import normalize

import numpy as np

from study.analysis.judgements import Judgements, Mask
from study.errors import StudyError
from study.inputs.tables import MISSING_VALUES, Table, normalise_heading, parse_integer, quote_names

CHOICE_COLUMN = "chose_adversarial"
MAIN_COLUMNS = ("rater", "setting", "image", CHOICE_COLUMN)
OPTIONAL_COLUMNS = ("excluded_reason", "success", "simulated")
# Headings of a choice column in which 1 means that the real image was chosen.
INVERTED_HEADINGS = ("correct", "is correct", "chose real")
INVERTED_HEADING_PATTERN = re.compile(r".*(?<!in)(?<!not)corr(ect)?|(chose|picked)real")
# An unread column with such a heading may hold settings, which must not be pooled by accident.
SETTING_HEADING_PATTERN = re.compile(
    "setting|cond|attack|method|treatment|variant|group|model|algorithm|strength|^eps|^arm$"
)
DEFAULT_SETTING = "all"
# The sheet of a report's workbook that holds the main trials.
TRIALS_SHEET = "trials"
BOOLEAN_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
# Narrower than MISSING_VALUES, because "none" may be the name of a setting.
MISSING_IDS = frozenset({"", "NA", "#N/A", "<NA>"})
INCOMPLETE_REASON = "empty id or choice"
REPEATED_REASON = "repeated judgement"


@dataclass(frozen=True)
class JudgementFile:
    table: Judgements
    successful: Mask | None
    # The number of skipped rows, by reason.
    skipped_counts: Counter[str]
    is_simulated: bool
    # How the file was interpreted, where the user should check that.
    warnings: list[str] = field(default_factory=list)
    # The rows that have a value for success, or None if all have one.
    success_known: Mask | None = None


@dataclass(frozen=True)
class ReadOptions:
    # The headings of those MAIN_COLUMNS that the file names differently.
    headings: Mapping[str, str] = field(default_factory=dict)
    sheet_names: Sequence[str] = ()
    # The name of the only setting, for a table without a setting column.
    setting: str = ""
    # 1 in the choice column means that the real image was picked.
    invert: bool = False
    skip_repeated: bool = False
    skip_incomplete: bool = False


def read_judgements(path: Path, options: ReadOptions) -> JudgementFile:
    """Read the whole file, or raise a StudyError that names every bad row."""
    table = _open_table(path, options)
    only_setting = _get_only_setting(table, options.setting)
    is_inverted = _is_choice_inverted(table, options.invert)
    rows = _JudgementRows(table, options)
    rows.read_rows(only_setting)
    judgements = Judgements.from_columns(rows.raters, rows.settings, rows.images, rows.choices)
    is_first = rows.find_first_judgements(judgements)
    table.raise_errors()
    if not len(judgements):
        reasons = quote_names(list(rows.skipped_counts)[:10])
        cause = f" Its rows were skipped as {reasons}." if reasons else ""
        raise StudyError(
            f"{path.name} has no judgements that count, so there is nothing to analyse.{cause}"
        )
    if is_inverted:
        judgements.choice[:] = 1 - judgements.choice

    successes = np.array(rows.successes, dtype=np.float64)[is_first]
    success_known = ~np.isnan(successes)
    unknown_count = len(successes) - int(success_known.sum())
    if unknown_count and "success" in table.headings:
        table.warnings.append(
            f"{unknown_count:,} row(s) have no value for 'success', "
            "and are left out of the rates of successful attacks."
        )
    successful = successes == 1 if unknown_count < len(successes) else None
    return JudgementFile(
        judgements[is_first],
        successful,
        rows.skipped_counts,
        rows.is_simulated,
        table.warnings,
        success_known,
    )


def _open_table(path: Path, options: ReadOptions) -> Table:
    columns = {name: [name] for name in MAIN_COLUMNS + OPTIONAL_COLUMNS}
    columns[CHOICE_COLUMN] += INVERTED_HEADINGS
    columns |= {name: [heading] for name, heading in options.headings.items()}
    required = [name for name in MAIN_COLUMNS if name != "setting" or name in options.headings]

    with path.open("rb") as file:
        table = Table(file, path.name, columns, required, options.sheet_names)
        if options.sheet_names or len(table.sheet_names) == 1:
            return table
        if table.sheet_names == [TRIALS_SHEET, f"other_{TRIALS_SHEET}"]:
            file.seek(0)
            return Table(file, path.name, columns, required, [TRIALS_SHEET])
    raise StudyError(
        f"{path.name} has judgements in the sheets {quote_names(table.sheet_names)}. "
        "Name each sheet to analyse with --sheet NAME."
    )


def _get_only_setting(table: Table, requested_name: str) -> str:
    """Return the name of the setting of all rows, or "" if the table has a setting column."""
    if "setting" in table.headings and requested_name:
        raise StudyError(
            f"--one-setting is for a table without a setting column, but {table.name} has "
            f"'{table.headings['setting']}'."
        )
    if "setting" in table.headings or requested_name:
        return requested_name
    candidates = [
        heading
        for heading in table.unread_headings
        if SETTING_HEADING_PATTERN.search(normalise_heading(heading))
        or get_close_matches(normalise_heading(heading), ["setting"], cutoff=0.7)
    ]
    if candidates or len(table.sheet_names) > 1:
        raise StudyError(
            f"{table.name} has no column headed 'setting', but "
            f"{quote_names(candidates or table.sheet_names)} may tell settings apart. Name the "
            "column with --setting-column HEADING, or pool all rows with --one-setting NAME."
        )
    if table.unread_headings:
        table.warnings.append(
            f"{table.name} has no column headed 'setting', so all rows are one setting. If one of "
            f"{quote_names(table.unread_headings[:20])} holds settings, use --setting-column."
        )
    return DEFAULT_SETTING


def _is_choice_inverted(table: Table, invert: bool) -> bool:
    heading = table.headings[CHOICE_COLUMN]
    if invert or INVERTED_HEADING_PATTERN.fullmatch(normalise_heading(heading)):
        table.warnings.append(f"In '{heading}', 1 is read as: the real image was picked.")
        return True
    if normalise_heading(heading) != normalise_heading(CHOICE_COLUMN):
        table.warnings.append(
            f"In '{heading}', 1 is read as: the adversarial image was picked as real. "
            "If it means that the real image was picked, add --invert."
        )
    return False


def _parse_boolean(cell: str) -> int | None:
    value = BOOLEAN_WORDS.get(cell.lower(), parse_integer(cell))
    return value if value in (0, 1) else None


def _parse_id(cell: str) -> str:
    return "" if cell in MISSING_IDS else normalize("NFC", cell)


def _is_exclusion(reason: str) -> bool:
    return reason.lower() not in MISSING_VALUES and _parse_boolean(reason) != 0


class _JudgementRows:
    """The valid rows of `table`, by column. Each invalid row is added to the table's errors."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self.row_ids = array("q")
        self.raters: list[str] = []
        self.settings: list[str] = []
        self.images: list[str] = []
        self.choices: list[int] = []
        self.successes: list[int | None] = []
        self.skipped_counts: Counter[str] = Counter()
        self.is_simulated = False

    def read_rows(self, only_setting: str) -> None:
        # Values repeat, so the caches save both the parsing and the memory of equal strings.
        parse_id = cache(_parse_id)
        parse_boolean = cache(_parse_boolean)
        is_exclusion = cache(_is_exclusion)
        for row_id, cells in self.table.read_rows():
            rater, setting, image, choice_cell, reason, success_cell, simulated_cell = cells
            if simulated_cell and parse_boolean(simulated_cell):
                self.is_simulated = True
            if reason and is_exclusion(reason):
                self.skipped_counts[reason] += 1
                continue
            rater = parse_id(rater)
            setting = only_setting or parse_id(setting)
            image = parse_id(image)
            choice = parse_boolean(choice_cell)
            success = parse_boolean(success_cell)
            if choice is None or not (rater and setting and image):
                self._reject_row(row_id, (rater, setting, image), choice_cell)
            elif success is None and success_cell.lower() not in MISSING_VALUES:
                message = f"'{success_cell[:100]}' is not a value for 'success'. Write 1 or 0"
                self.table.add_error(row_id, message)
            else:
                self.row_ids.append(row_id)
                self.raters.append(rater)
                self.settings.append(setting)
                self.images.append(image)
                self.choices.append(choice)
                self.successes.append(success)

    def _reject_row(self, row_id: int, ids: Sequence[str], choice: str) -> None:
        # The first column with an empty id, or else the choice column.
        heading = self.table.headings[MAIN_COLUMNS[[*ids, ""].index("")]]
        if all(ids) and choice.lower() not in MISSING_VALUES:
            remedy = f"Write 1 or 0 in '{heading}'"
            self.table.add_error(row_id, f"'{choice[:100]}' is not a choice. {remedy}")
        elif self.options.skip_incomplete:
            self.skipped_counts[INCOMPLETE_REASON] += 1
        else:
            remedy = "Fill it in, or skip such rows with --skip-incomplete"
            self.table.add_error(row_id, f"'{heading}' is empty or NA. {remedy}")

    def find_first_judgements(self, judgements: Judgements) -> Mask:
        """Mark each rater's first judgement of a pair. Later ones are errors, or are skipped."""
        keys = judgements.rater * len(judgements.setting_names) + judgements.setting
        keys = keys * len(judgements.image_names) + judgements.image
        _, first_indices, groups = np.unique(keys, return_index=True, return_inverse=True)
        is_first: Mask = first_indices[groups] == np.arange(len(keys))
        for index in np.flatnonzero(~is_first):
            if self.options.skip_repeated:
                self.skipped_counts[REPEATED_REASON] += 1
                continue
            first_row = self.table.format_rows([self.row_ids[first_indices[groups[index]]]])
            self.table.add_error(
                self.row_ids[index],
                f"{self.raters[index]} already judged {self.images[index]} under "
                f"{self.settings[index]} in {first_row}. Delete one, or keep the first with "
                "--skip-repeated",
            )
        return is_first
