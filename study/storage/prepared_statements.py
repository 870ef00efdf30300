"""PostgreSQL's prepared statements, which psycopg2 lacks. Planning costs more than execution."""

import time
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

# A sequential scan that was planned for a nearly empty table would persist as the table grows.
PLAN_LIFETIME_SECONDS = 3


@dataclass
class _Session:
    statements: dict[str, str] = field(default_factory=dict)
    planned_at: float = 0


_sessions: WeakKeyDictionary[Any, _Session] = WeakKeyDictionary()


def prepare_statement(cursor: Any, query: str, parameter_count: int) -> str:
    """Prepare `query` once per connection, and return an EXECUTE with the same placeholders."""
    session = _sessions.setdefault(cursor.connection, _Session())
    if time.monotonic() - session.planned_at > PLAN_LIFETIME_SECONDS:
        cursor.execute("DISCARD PLANS")
        session.planned_at = time.monotonic()
    if query not in session.statements:
        name = f"whichreal_{len(session.statements)}"
        placeholders = tuple(f"${index + 1}" for index in range(parameter_count))
        cursor.execute(f"PREPARE {name} AS {query % placeholders}")
        session.statements[query] = f"EXECUTE {name}({', '.join(['%s'] * parameter_count)})"
    return session.statements[query]
