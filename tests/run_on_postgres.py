"""Run the database tests on a temporary PostgreSQL server. Arguments are passed to pytest."""

import os
import sys

import pytest

from tests.conftest import DATABASE_DIRECTORIES
from tests.integration.servers import Postgres


def run_tests(pytest_arguments):
    directories = [f"tests/{name}" for name in (*DATABASE_DIRECTORIES, "views", "admin")]
    with Postgres() as server:
        os.environ["WHICHREAL_TEST_DATABASE_URL"] = server.url
        return pytest.main([*directories, *pytest_arguments])


if __name__ == "__main__":
    try:
        sys.exit(run_tests(sys.argv[1:]))
    except pytest.skip.Exception as reason:
        print(f"Skipped the tests on PostgreSQL: {reason}")
        sys.exit(1 if os.environ.get("CI") else 0)
