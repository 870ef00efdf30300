from pathlib import Path


def read_sqlite_files(database_path):
    """Return the bytes of the database and of its write-ahead log."""
    paths = [Path(database_path), Path(f"{database_path}-wal")]
    return b"".join(path.read_bytes() for path in paths if path.exists())
