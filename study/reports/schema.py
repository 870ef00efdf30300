"""Derives a table's columns from the annotations of its row type.

A field `Annotated[type, description]` is a column. If the type is a TypedDict, each of its columns
is exported with the field's name as a prefix and the description as a suffix. A field
`Annotated[dict, columns]` holds the values of `columns` that are not None. No other is exported.
"""

import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, Annotated, Any, Generic, TypeVar, cast

from study.inputs.tables import Table, encode_csv

RowT = TypeVar("RowT")
# After a description, marks a column that the files of earlier releases lack.
OPTIONAL = "optional"


@dataclass(frozen=True)
class Column:
    key: str
    value_type: type
    description: str
    is_optional: bool = False
    # The row's field that holds `key`, if the row does not hold it itself.
    group: str = ""
    prefix: str = ""

    @property
    def name(self) -> str:
        return self.prefix + self.key

    def get_values(self, rows: Sequence[Mapping[str, Any]]) -> list[Any]:
        groups = [row.get(self.group, {}) for row in rows] if self.group else rows
        return [group.get(self.key) for group in groups]


def _list_columns(row_type: type) -> list[Column]:
    columns = []
    for key, hint in typing.get_type_hints(row_type, include_extras=True).items():
        if typing.get_origin(hint) is not Annotated:
            continue
        field_type, content, *flags = typing.get_args(hint)
        # Unwrap `T | None` and `NotRequired[T]`.
        value_type = (typing.get_args(field_type) or [field_type])[0]
        if isinstance(content, list):
            columns += [replace(column, group=key) for column in content]
        elif typing.is_typeddict(value_type):
            for column in _list_columns(value_type):
                text = f"{column.description}, {content}."
                columns.append(replace(column, description=text, group=key, prefix=f"{key}_"))
        else:
            columns.append(Column(key, value_type, content, OPTIONAL in flags))
    return columns


class Schema(Generic[RowT]):
    def __init__(self, row_type: type[RowT], *extra_columns: Column) -> None:
        self.columns = [*_list_columns(row_type), *extra_columns]
        self.names = [column.name for column in self.columns]

    def build_row(self, values: Mapping[str, Any]) -> RowT:
        """Build a row from `values`, keyed by column name."""
        row: dict[str, Any] = {column.group: {} for column in self.columns if column.group}
        for column, value in zip(self.columns, map(values.get, self.names), strict=True):
            if not column.group:
                row[column.key] = value
            elif value is not None:
                row[column.group][column.key] = value
        return cast(RowT, row)

    def flatten_row(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {column.name: column.get_values([row])[0] for column in self.columns}

    def render_csv(self, rows: Iterable[Mapping[str, Any]]) -> bytes:
        rows = list(rows)
        values = [column.get_values(rows) for column in self.columns]
        return encode_csv(self.names, zip(*values, strict=True))

    def read_csv(self, file: IO[bytes], file_name: str) -> list[RowT]:
        required_names = [column.name for column in self.columns if not column.is_optional]
        rows = []
        for _, cells in Table(
            file, file_name, {name: [name] for name in self.names}, required_names
        ):
            values = {
                column.name: column.value_type(cell) if cell or column.value_type is str else None
                for column, cell in zip(self.columns, cells, strict=True)
            }
            rows.append(self.build_row(values))
        return rows
