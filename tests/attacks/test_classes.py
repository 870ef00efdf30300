import subprocess
import sys

import pytest

from attacks import classes
from attacks.errors import AttackError


@pytest.fixture
def load_without_data_files(monkeypatch):
    """Return the uncached loader, under a timm that has moved its private files."""
    monkeypatch.setattr(classes, "TIMM_DATA_DIRECTORY", "timm/absent")
    return classes._load_classes.__wrapped__


def test_class_names_and_wordnet_ids_map_to_indices():
    assert classes.get_class_name(281) == "tabby"
    assert classes.find_classes("n02123045") == classes.find_classes("Tabby_Cat") == [281]
    assert classes.find_classes("crane") == [134, 517]
    assert classes.find_classes("dragon") == []


@pytest.mark.slow
def test_public_api_fallback_returns_same_classes(load_without_data_files, monkeypatch):
    actual = load_without_data_files()
    monkeypatch.undo()
    assert actual == classes._load_classes()
    assert len(actual) == classes.CLASS_COUNT


def test_failed_fallback_reports_cause(load_without_data_files, monkeypatch):
    monkeypatch.setattr(classes, "TIMM_QUERY", "import absent_module")
    with pytest.raises(AttackError, match=r"No module named 'absent_module'.*Reinstall timm"):
        load_without_data_files()


@pytest.mark.slow
def test_get_class_name_does_not_import_torch():
    script = (
        "import sys; from attacks.classes import get_class_name; "
        "print(get_class_name(0), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tench False\n"
