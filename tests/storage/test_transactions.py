import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from study.storage import transactions
from tests.installation import wait_until

pytestmark = pytest.mark.django_db(transaction=True)
IS_SQLITE = connection.vendor == "sqlite"


def run_concurrent_commits(names):
    """Insert each name in its own thread, while SQLite's writer is blocked until all are queued.

    Return a future for each name, and the number of transactions.
    """
    outermost_blocks = set()
    all_queued = threading.Event()

    def insert_name(name):
        Group.objects.create(name=name)
        if name == "invalid":
            raise ValueError(name)
        outermost_blocks.add(connection.atomic_blocks[0])
        return name

    def send_request(name):
        try:
            result = transactions.run_in_group_commit(lambda: insert_name(name))
            assert Group.objects.filter(name=name).exists(), "returned before the commit"
            return result
        finally:
            connection.close()

    transactions._writer_thread.submit(all_queued.wait, 60)
    with ThreadPoolExecutor(len(names)) as pool:
        futures = [pool.submit(send_request, name) for name in names]
        if IS_SQLITE:
            wait_until(lambda: len(transactions._pending_writes) == len(names))
        all_queued.set()
    return futures, len(outermost_blocks)


def test_group_commit_batches_concurrent_writes_on_sqlite_only():
    futures, transaction_count = run_concurrent_commits("abcde")
    assert [future.result() for future in futures] == list("abcde")
    assert transaction_count == (1 if IS_SQLITE else 5)


def test_group_commit_rolls_back_only_the_failing_write():
    (first, invalid, last), _ = run_concurrent_commits(["a", "invalid", "c"])
    assert (first.result(), last.result()) == ("a", "c")
    assert isinstance(invalid.exception(), ValueError)
    assert set(Group.objects.values_list("name", flat=True)) == {"a", "c"}
