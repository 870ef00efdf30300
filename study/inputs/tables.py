"""Reading users' tables, and writing CSV whose text no spreadsheet evaluates as a formula."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, product
from operator import itemgetter
from typing import IO

from study.errors import StudyError
from study.inputs.sheets import DELIMITERS, WORKBOOK_SIGNATURES, DelimitedText, Rows, read_sheets

MAX_HEADER_SEARCH_ROWS = 30
MAX_LISTED_ERRORS = 200
# A row's id is its row number plus SHEET_STRIDE times its sheet's index.
SHEET_STRIDE = 10**10
# How R, pandas, SQL and spreadsheets write a missing value, in lower case.
MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})

# The start of a formula, after any apostrophes that already escape it.
FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
# A spreadsheet that splits on semicolons or tabs starts a new cell after these characters.
CELL_BREAK_PATTERN = re.compile(r"[;\t\r\n]")
INNER_FORMULA_PATTERN = re.compile(rf"(?<={CELL_BREAK_PATTERN.pattern})(?='*[=+\-@])")
INNER_ESCAPE_PATTERN = re.compile(rf"{INNER_FORMULA_PATTERN.pattern}'")
ESCAPE_PATTERN = re.compile(rf"^'(?={FORMULA_PATTERN.pattern})|{INNER_ESCAPE_PATTERN.pattern}")


def encode_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    quoting_writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    for first_cell, *cells in rows:
        # Quotes protect a row's first cell under any delimiter, so a recruiter's id stays exact.
        if isinstance(first_cell, str) and CELL_BREAK_PATTERN.search(first_cell):
            first_cell = _escape_start(INNER_ESCAPE_PATTERN.sub("''", first_cell))
            quoting_writer.writerow([first_cell, *map(_escape_cell, cells)])
        else:
            writer.writerow(map(_escape_cell, (first_cell, *cells)))
    # Excel needs a byte-order mark to read non-ASCII text, but many scripts fail to strip one.
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _escape_cell(value: object) -> object:
    if isinstance(value, str):
        has_break = CELL_BREAK_PATTERN.search(value)
        return _escape_start(INNER_FORMULA_PATTERN.sub("'", value) if has_break else value)
    return int(value) if isinstance(value, bool) else value


def _escape_start(text: str) -> str:
    return f"'{text}" if FORMULA_PATTERN.match(text) else text


def parse_integer(cell: str) -> int | None:
    """Parse an integer as spreadsheets and numpy write it. "1.000" is ambiguous and gives None."""
    if re.fullmatch(r"[+-]?\d{1,9}([.,](0{1,2}|0{4,}))?|[+-]?\d([.,]\d+)?[eE][+-]?0?\d", cell):
        number = float(cell.replace(",", "."))
        return int(number) if number.is_integer() else None
    return None


def normalise_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def quote_names(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


@dataclass(frozen=True)
class _Section:
    """A header and the rows below it. A text file has one, and a workbook one for each sheet."""

    header: list[str]
    indices_by_column: dict[str, int]
    rows: Rows


class Table:
    """A delimited text file or a workbook. `columns` gives each column's headings, best first.

    Iterating yields each row's id and its trimmed cells in the order of `columns`, with empty
    strings for the optional columns that the file lacks, and then raises one StudyError for all
    bad rows. Every sheet with the `required` columns is read, unless `sheet_names` selects some.
    A file with no header is read as the `required` columns if `is_data_row` accepts its first row.
    """

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        columns: Mapping[str, Sequence[str]],
        required: Sequence[str],
        sheet_names: Sequence[str] = (),
        is_data_row: Callable[[list[str]], bool] = lambda cells: False,
    ) -> None:
        self.name = name
        self.warnings: list[str] = []
        self._columns = columns
        self._required = required
        self._is_data_row = is_data_row
        self._row_ids_by_error: defaultdict[str, list[int]] = defaultdict(list)
        # The row with the most required headings, and the required columns that it lacks.
        self._closest_header: list[str] = []
        self._missing_columns = list(required)
        content = file.read()
        if content.startswith(WORKBOOK_SIGNATURES):
            self._sections = self._open_workbook(content, sheet_names)
        else:
            self._sections = {"": self._open_text(content)}
        self.sheet_names = list(self._sections)
        # The heading of each column that was found, as the file spells it.
        self.headings: dict[str, str] = {}
        self.unread_headings: list[str] = []
        for section in self._sections.values():
            headings = [heading.strip() for heading in section.header]
            for column, index in section.indices_by_column.items():
                self.headings[column] = section.header[index].strip()
                headings[index] = ""
            self.unread_headings += filter(None, headings)

    def _open_text(self, content: bytes) -> _Section:
        text = DelimitedText(content, self.name, self.warnings)
        finders = (self._find_header, self._find_headerless_rows)
        for find_section, delimiter in product(finders, DELIMITERS):
            if section := find_section(text.parse_rows(delimiter)):
                cell_count = max(section.indices_by_column[name] for name in self._required) + 1
                for first, last in text.find_stray_quotes(delimiter, cell_count):
                    cause = f"a stray quote joins it with the rows up to {last}"
                    self.add_error(first, f"{cause}. Delete the quote, or close it")
                return section
        raise self._build_header_error()

    def _open_workbook(self, content: bytes, selected_names: Sequence[str]) -> dict[str, _Section]:
        rows_by_sheet = read_sheets(content, self.name)
        if unknown_names := [name for name in selected_names if name not in rows_by_sheet]:
            raise StudyError(
                f"{self.name} has no sheet {quote_names(unknown_names)}. "
                f"Its sheets are {quote_names(rows_by_sheet)}."
            )
        sections = {}
        unread_names = []
        for name, rows in rows_by_sheet.items():
            if selected_names and name not in selected_names:
                continue
            top_rows = list(islice(rows, MAX_HEADER_SEARCH_ROWS))
            section = self._find_header(chain(top_rows, rows))
            section = section or self._find_headerless_rows(chain(top_rows, rows))
            if section:
                sections[name] = section
            elif selected_names:
                raise self._build_header_error()
            else:
                unread_names.append(name)
        if not sections:
            raise self._build_header_error()
        if unread_names:
            self.warnings.append(
                f"{self.name}: the sheet(s) {quote_names(unread_names)} were not read, because "
                f"they lack one of the columns {self._quote_columns(self._required)}."
            )
        return sections

    def _find_header(self, rows: Rows) -> _Section | None:
        for row_number, cells in islice(rows, MAX_HEADER_SEARCH_ROWS):
            headings = [normalise_heading(cell) for cell in cells]
            indices = {}
            for column, names in self._columns.items():
                if matches := [name for name in map(normalise_heading, names) if name in headings]:
                    indices[column] = headings.index(matches[0])
            missing_columns = [column for column in self._required if column not in indices]
            if not missing_columns:
                for index in indices.values():
                    if headings.count(headings[index]) > 1:
                        raise StudyError(
                            f"{self.name}, row {row_number}: two columns are headed "
                            f"'{cells[index]}'. Rename one."
                        )
                return _Section(cells, indices, _skip_qualtrics_headers(rows))
            if len(missing_columns) < len(self._missing_columns):
                self._missing_columns = missing_columns
                self._closest_header = cells
        return None

    def _find_headerless_rows(self, rows: Rows) -> _Section | None:
        for row_number, cells in islice(rows, MAX_HEADER_SEARCH_ROWS):
            if values := [cell.strip() for cell in cells if cell.strip()]:
                if len(values) != len(self._required) or not self._is_data_row(values):
                    return None
                indices = {column: index for index, column in enumerate(self._required)}
                return _Section(list(self._required), indices, chain([(row_number, cells)], rows))
        return None

    def _quote_columns(self, columns: Iterable[str]) -> str:
        return quote_names(self._columns[column][0] for column in columns)

    def _build_header_error(self) -> StudyError:
        headings = [heading[:40] for heading in self._closest_header if heading.strip()]
        actual = f" Its headings are {quote_names(headings[:50])}." if headings else ""
        return StudyError(
            f"{self.name} has no column headed {self._quote_columns(self._missing_columns)}. "
            f"Add or correct the header row.{actual}"
        )

    def __iter__(self) -> Rows:
        yield from self.read_rows()
        self.raise_errors()

    def read_rows(self) -> Rows:
        """Iterate without raising, for a caller that adds errors afterwards."""
        for sheet_index, section in enumerate(self._sections.values()):
            width = len(section.header)
            offset = sheet_index * SHEET_STRIDE
            # Index `width` is an appended empty cell. One more keeps a single column a tuple.
            indices = [section.indices_by_column.get(column, width) for column in self._columns]
            select_cells = itemgetter(*indices, width)
            for row_number, cells in section.rows:
                if cells == section.header:
                    continue
                if len(cells) != width:
                    if "".join(cells[width:]).strip():
                        cause = "it has more cells than the header"
                        remedy = "Quote text that holds the separator"
                        self.add_error(offset + row_number, f"{cause}. {remedy}")
                        continue
                    cells = (cells + [""] * width)[:width]
                cells.append("")
                values = [*map(str.strip, select_cells(cells)[:-1])]
                text = "".join(values)
                if "'" in text:
                    values = [ESCAPE_PATTERN.sub("", value) for value in values]
                if text:
                    yield offset + row_number, values

    def add_error(self, row_id: int, message: str) -> None:
        self._row_ids_by_error[message].append(row_id)

    def raise_errors(self) -> None:
        """Raise a StudyError with one line for each distinct message, if there is any."""
        errors = sorted(self._row_ids_by_error.items(), key=lambda error: error[1][0])
        lines = [
            f"{self.name}, {self.format_rows(row_ids)}: {message}."
            for message, row_ids in errors[:MAX_LISTED_ERRORS]
        ]
        if unlisted_count := sum(len(row_ids) for _, row_ids in errors[MAX_LISTED_ERRORS:]):
            lines.append(f"{self.name} has {unlisted_count:,} more bad row(s).")
        if lines:
            raise StudyError("\n".join(lines))

    def format_rows(self, row_ids: Sequence[int]) -> str:
        """Return, for example, "rows 2 to 9, 12". `row_ids` must be in ascending order."""
        parts = []
        for sheet_index, sheet_row_ids in groupby(row_ids, lambda row_id: row_id // SHEET_STRIDE):
            row_numbers = [row_id % SHEET_STRIDE for row_id in sheet_row_ids]
            ranges = list(islice(_format_ranges(row_numbers), MAX_LISTED_ERRORS + 1))
            if len(ranges) > MAX_LISTED_ERRORS:
                ranges[-1] = f"... ({len(row_numbers):,} in all)"
            part = f"{'rows' if len(row_numbers) > 1 else 'row'} {', '.join(ranges)}"
            if len(self.sheet_names) > 1:
                part += f" of sheet '{self.sheet_names[sheet_index]}'"
            parts.append(part)
        return " and ".join(parts)


def _format_ranges(numbers: Sequence[int]) -> Iterator[str]:
    for _, items in groupby(enumerate(numbers), lambda item: item[1] - item[0]):
        run = [number for _, number in items]
        yield from [f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run)


def _skip_qualtrics_headers(rows: Rows) -> Rows:
    """Skip Qualtrics' row of question texts below the header and, in CSV, its row of import ids."""
    top_rows = list(islice(rows, 2))
    header_count = 0
    for index, (_, cells) in enumerate(top_rows):
        if "Response ID" in cells or any(cell.startswith('{"ImportId":') for cell in cells):
            header_count = index + 1
    return chain(top_rows[header_count:], rows)
