"""All stored data, as one ZIP archive that any later version restores into either database.

backup.json       the format, the version, the last migration of each app and each table's columns
tables/NAME.jsonl a JSON array for each row
images/SHA256.png
secret-key        signs participants' tokens and keys the hashes of their ids
"""

from typing import Any

FORMAT_VERSION = 1
MANIFEST_NAME = "backup.json"
SECRET_KEY_NAME = "secret-key"
# Sessions, login lockouts and worker heartbeats mean nothing after a restore.
TRANSIENT_TABLE_PREFIXES = ("axes_", "django_session", "study_worker")


def get_persistent_models(apps: Any) -> dict[str, Any]:
    """Return the models that a backup holds, by table name."""
    return {
        model._meta.db_table: model
        for model in apps.get_models(include_auto_created=True)
        if not model._meta.db_table.startswith(TRANSIENT_TABLE_PREFIXES)
    }
