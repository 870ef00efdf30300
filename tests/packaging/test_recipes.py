"""The recipes of docs/development.md, applied to a copy of the repository."""

import csv
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from attacks.images import decode_png
from tests.installation import REPOSITORY_ROOT
from tests.photos import SMALL_MODEL, make_photo


def apply_diff(source, diff):
    lines = diff.splitlines(keepends=True)
    old_text = "".join(line[1:] for line in lines if line[0] != "+")
    new_text = "".join(line[1:] for line in lines if line[0] != "-")
    assert source.count(old_text) == 1, old_text
    return source.replace(old_text, new_text)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkout")
    for name in ("attacks", "docs", "study", "templates", "tests"):
        shutil.copytree(REPOSITORY_ROOT / name, directory / name)
    for name in ("manage.py", "pyproject.toml"):
        shutil.copy(REPOSITORY_ROOT / name, directory)

    page = (REPOSITORY_ROOT / "docs/development.md").read_text()
    for language, name, code in re.findall(r"```(python|diff)\n# (\S+)\n(.*?)```", page, re.S):
        path = directory / name
        source = path.read_text() if path.exists() else ""
        path.write_text(apply_diff(source, code) if language == "diff" else source + code)
    return directory


def run_module(checkout, *arguments):
    command = [sys.executable, "-m", *arguments]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_added_attack_passes_shared_tests_and_enters_reference(checkout):
    output = run_module(checkout, "pytest", "-v", "tests/attacks/test_attacks.py", "-k", "PGD")
    assert re.search(r"test_attack_meets_its_constraint\[\S*PGD2000\S*\] PASSED", output)
    assert "The ball's radius" in run_module(checkout, "docs.make_reference")


def test_added_attack_and_metric_reach_report(checkout, installation):
    installation.program = [sys.executable, str(checkout / "manage.py")]
    installation.env["PYTHONPATH"] = str(checkout)
    settings = [{"name": "PGD2000", "model": SMALL_MODEL, "steps": 4}]
    installation.load_study(2, settings, test_drives=0, catch_trials=0)
    installation.run_command("generate", "pilot", "--wait")
    installation.run_command("rehearse", "pilot", "--participants", 3)
    installation.run_command("report", "pilot", "--simulated", "--bundle", "--out", "report")

    bundle = zipfile.ZipFile(installation.directory / "report/bundle.zip")
    pair, _ = csv.DictReader(bundle.read("pairs.csv").decode("utf-8-sig").splitlines())
    adversarial = decode_png(bundle.read(f"stimuli/{pair['adversarial_sha256']}.png"))
    expected = np.abs(adversarial.astype(int) - make_photo(0).pixels).mean()
    assert float(pair["mae"]) == pytest.approx(expected, abs=1e-4)
    assert expected > 0
    for name in ("report.html", "table.tex"):
        text = (installation.directory / "report" / name).read_text()
        assert "MAE" in text
        assert "PGD2000" in text
