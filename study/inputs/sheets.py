"""Reading the rows of a delimited text file or of a workbook as lists of strings."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, pairwise

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from study.errors import StudyError
from study.inputs.encodings import TABLE_ENCODINGS, UNICODE_ENCODINGS, detect_encoding

DELIMITERS = ",;\t| "
# The signatures of ZIP (xlsx, xlsm, xlsb, ods) and of OLE (xls).
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

# Each row's 1-based number and its cells.
Rows = Iterator[tuple[int, list[str]]]


class DelimitedText:
    """A CSV file, which can be parsed with any delimiter."""

    def __init__(self, content: bytes, name: str, warnings: list[str]) -> None:
        self.name = name
        encoding = detect_encoding(content, TABLE_ENCODINGS)
        if encoding is None:
            raise StudyError(
                f"{name} is neither text nor a workbook, or is damaged. "
                "Save it as CSV UTF-8 or xlsx."
            )
        if encoding not in UNICODE_ENCODINGS:
            warnings.append(
                f"{name} is not Unicode, and was decoded as {encoding}. "
                "If names look wrong, save it as CSV UTF-8."
            )
        self.lines = list(io.TextIOWrapper(io.BytesIO(content), encoding, "replace", newline=""))

    def parse_rows(self, delimiter: str) -> Rows:
        reader = csv.reader(self.lines, delimiter=delimiter, skipinitialspace=True)
        row_number = 1
        try:
            for cells in reader:
                yield row_number, cells
                row_number = reader.line_num + 1
        except csv.Error as error:
            raise StudyError(
                f"{self.name}, row {row_number}: {error}. Check it for a stray quote."
            ) from None

    def find_stray_quotes(self, delimiter: str, min_cell_count: int) -> Iterator[tuple[int, int]]:
        """Yield the first and last line number of each row in which a quote encloses other rows.

        Such a row spans several lines. It is malformed or, where a second stray quote closes the
        first, has a cell with the delimiters of `min_cell_count` cells for each of its line breaks.
        """
        if not any('"' in line for line in self.lines):
            return
        rows = chain(self.parse_rows(delimiter), [(len(self.lines) + 1, [])])
        for (start, cells), (end, _) in pairwise(rows):
            if end - start == 1:
                continue
            lines = self.lines[start - 1 : end - 1]
            break_count = sum(1 for line in lines[1:] if line.strip())
            # In prose, a space follows a comma.
            quoted_text = "".join(cell for cell in cells if "\n" in cell or "\r" in cell)
            delimiter_count = len(re.findall(rf"{re.escape(delimiter)}(?![ \r\n])", quoted_text))
            has_rows = 0 < break_count * (min_cell_count - 1) <= delimiter_count
            if has_rows or (break_count and not _is_well_formed(lines, delimiter)):
                yield start, end - 1


def _is_well_formed(lines: list[str], delimiter: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def read_sheets(content: bytes, name: str) -> dict[str, Rows]:
    """Return the rows of each non-empty worksheet, by its name."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        worksheets = [
            workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet
        ]
    except (KeyboardInterrupt, SystemExit):
        raise
    # Some damaged files make calamine panic, which raises a BaseException that has no public class.
    except BaseException as error:
        raise StudyError(
            f"{name} is damaged, encrypted or not a workbook ({error}). "
            "Save it again as xlsx or CSV."
        ) from None
    return {sheet.name: _read_sheet_rows(sheet) for sheet in worksheets if sheet.height}


def _read_sheet_rows(sheet: CalamineSheet) -> Rows:
    rows = sheet.iter_rows(preserve_errors=True)
    return enumerate((list(map(_format_cell, row)) for row in rows), start=1)


def _format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.value if isinstance(value, CellError) else str(value)
