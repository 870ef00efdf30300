import atexit
import os
import shutil
import tempfile

os.environ["WHICHREAL_HOME"] = tempfile.mkdtemp(prefix="whichreal-tests-")
atexit.register(shutil.rmtree, os.environ["WHICHREAL_HOME"], ignore_errors=True)
# Override the environment, which may point to a real installation.
os.environ["DATABASE_URL"] = os.environ.get("WHICHREAL_TEST_DATABASE_URL", "")
os.environ["BROKER_URL"] = os.environ["STORAGE_URL"] = os.environ["WHICHREAL_URL"] = ""
# Playwright runs an event loop in the thread that queries the database.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"

from study.config.settings import *  # noqa: F403
from study.config.settings import DATABASES, HOME

if not os.environ["DATABASE_URL"]:
    # An in-memory database would not have a real installation's file locking.
    DATABASES["default"]["TEST"] = {"NAME": HOME / "test.sqlite3"}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
