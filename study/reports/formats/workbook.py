"""All tables of a report as one Excel workbook."""

import io
from collections.abc import Mapping
from functools import partial
from typing import Any

import xlsxwriter

from study.reports.codebook import TABLES
from study.reports.formats import methods, text
from study.reports.report import Report
from study.reports.schema import Schema

MAX_SHEET_ROWS = 1_048_575


def render_workbook(report: Report) -> bytes:
    paragraphs = [report.title, *text.format_warnings(report), *text.format_findings(report)]
    paragraphs += methods.render_methods(report).split("\n\n")
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        summary = book.add_worksheet("summary")
        summary.set_column(0, 0, 120, book.add_format({"text_wrap": True, "valign": "top"}))
        for row_index, paragraph in enumerate(paragraphs):
            _write_text(summary, row_index, 0, paragraph)
        bold = book.add_format({"bold": True})
        for name, table in report.build_tables().items():
            rows = list(table)
            # A table that is too long for Excel is left to its CSV file rather than truncated.
            if len(rows) <= MAX_SHEET_ROWS:
                _fill_sheet(book.add_worksheet(name), TABLES[name], rows, bold)
    return buffer.getvalue()


def _fill_sheet(sheet: Any, schema: Schema, rows: list[Mapping[str, Any]], bold: Any) -> None:
    sheet.write_row(0, 0, schema.names, bold)
    sheet.freeze_panes(1, 0)
    for index, column in enumerate(schema.columns):
        is_text = column.value_type is str
        sheet.set_column(index, index, max(len(column.name) + 2, 18 if is_text else 9))
        write: Any = partial(_write_text, sheet) if is_text else sheet.write_number
        for row_index, value in enumerate(column.get_values(rows), start=1):
            if value not in (None, ""):
                write(row_index, index, value if is_text else float(value))


def _write_text(sheet: Any, row_index: int, column_index: int, value: str) -> None:
    # XlsxWriter's write() creates formulas and links, and write_string() treats <r>… as XML.
    if value.startswith("<r>"):
        sheet.write_rich_string(row_index, column_index, "<", "r", value[2:])
    else:
        sheet.write_string(row_index, column_index, value)
