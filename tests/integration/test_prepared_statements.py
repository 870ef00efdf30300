from contextlib import closing

import psycopg2

from study.storage import prepared_statements

QUERY = "SELECT * FROM numbers WHERE n = %s"


def test_prepared_statement_is_replanned_after_its_table_grows(postgres, monkeypatch):
    with closing(psycopg2.connect(postgres.url)) as connection, connection.cursor() as cursor:

        def explain_query():
            statement = prepared_statements.prepare_statement(cursor, QUERY, 1)
            cursor.execute(f"EXPLAIN {statement}", [1])
            return cursor.fetchone()[0]

        monkeypatch.setattr(prepared_statements, "PLAN_LIFETIME_SECONDS", 1000)
        cursor.execute("CREATE TEMP TABLE numbers (n int PRIMARY KEY)")
        cursor.execute("INSERT INTO numbers VALUES (1); ANALYZE numbers")
        for _ in range(10):
            explain_query()
        cursor.execute("INSERT INTO numbers SELECT generate_series(2, 20000)")
        assert explain_query().startswith("Seq Scan")
        monkeypatch.setattr(prepared_statements, "PLAN_LIFETIME_SECONDS", 0)
        assert explain_query().startswith("Index")
