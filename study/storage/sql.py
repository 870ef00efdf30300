"""Raw SQL for participants' requests, where the ORM would more than double the CPU time.

Table and column names must come from the source code. Values are always passed as parameters.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

import numpy as np
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import JSONField, Model
from numpy.typing import NDArray

from study.storage.batches import split_into_batches
from study.storage.prepared_statements import prepare_statement

M = TypeVar("M", bound=Model)

# SQLite accepts 32,766 parameters, which allows 65 columns.
ROWS_PER_STATEMENT = 500
# Statements with more parameters are bulk writes, whose text varies between calls.
MAX_PREPARED_PARAMETERS = 20


def execute_query(query: str, parameters: Sequence[Any]) -> list[Any]:
    """Execute `query`, and return its rows, if it has any."""
    adapt = connection.ops.adapt_datetimefield_value
    values = [adapt(value) if isinstance(value, datetime) else value for value in parameters]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql" and 0 < len(values) <= MAX_PREPARED_PARAMETERS:
            query = prepare_statement(cursor, query, len(values))
        cursor.execute(query, values)
        return list(cursor.fetchall()) if cursor.description else []


def fetch_integer_columns(
    columns: Sequence[str], from_clause: str, parameters: Sequence[Any]
) -> NDArray[np.int64]:
    """Return an array of shape (len(columns), row count).

    The rows are fetched as one string, because sqlite3 releases and reacquires the GIL for each.
    """
    aggregate = "GROUP_CONCAT" if connection.vendor == "sqlite" else "STRING_AGG"
    row = " || ' ' || ".join(columns)
    ((text,),) = execute_query(f"SELECT {aggregate}({row}, ' ') FROM {from_clause}", parameters)
    return np.fromstring(text or "", np.int64, sep=" ").reshape(-1, len(columns)).T


def format_placeholders(count: int) -> str:
    return ", ".join(["%s"] * count)


def format_row_lock(alias: str, skip_locked: bool = False) -> str:
    """Return the clause that locks rows of `alias`. SQLite's transaction already locks them all."""
    clause = f"FOR NO KEY UPDATE OF {alias}{' SKIP LOCKED' if skip_locked else ''}"
    return "" if connection.vendor == "sqlite" else clause


@cache
def list_field_names(model: type[Model]) -> list[str]:
    """List the fields that `build_instance` sets. JSON fields are deferred until first use."""
    return [field.attname for field in model._meta.fields if not isinstance(field, JSONField)]


@cache
def format_columns(model: type[Model], alias: str) -> str:
    return ", ".join(f"{alias}.{name}" for name in list_field_names(model))


def build_instance(model: type[M], row: Sequence[Any]) -> M:
    # Both databases store UTC, but SQLite returns naive datetimes.
    values = [value.replace(tzinfo=UTC) if isinstance(value, datetime) else value for value in row]
    return model.from_db(DEFAULT_DB_ALIAS, list_field_names(model), values)


def update_row(model: type[Model], values: Mapping[str, Any], **where: int) -> None:
    assignments = ", ".join(f"{column} = %s" for column in values)
    conditions = " AND ".join(f"{column} = %s" for column in where)
    query = f"UPDATE {model._meta.db_table} SET {assignments} WHERE {conditions}"
    execute_query(query, [*values.values(), *where.values()])


def insert_rows(model: type[Model], rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert `rows`, which must all have the same keys in the same order."""
    for batch in split_into_batches(rows, ROWS_PER_STATEMENT):
        placeholders = ", ".join([f"({format_placeholders(len(rows[0]))})"] * len(batch))
        execute_query(
            f"INSERT INTO {model._meta.db_table} ({', '.join(rows[0])}) VALUES {placeholders}",
            [value for row in batch for value in row.values()],
        )
