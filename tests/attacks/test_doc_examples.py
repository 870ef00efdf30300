"""The code blocks of docs/attacks.md and docs/plug-ins.md.

tests/packaging/test_plug_in.py builds and installs the blocks that begin with a file name.
"""

import csv
import re
import shlex
from importlib import import_module
from importlib.util import find_spec

import pytest
from django.core.management import call_command

from attacks.engine.generator import Generator
from tests.installation import REPOSITORY_ROOT
from tests.photos import SMALL_MODEL, write_photos

pytestmark = pytest.mark.slow


def read_code_blocks(page_name, language):
    text = (REPOSITORY_ROOT / "docs" / page_name).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    write_photos(tmp_path / "photos", 1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


def test_attack_command_example_writes_pairs(working_directory):
    (command,) = read_code_blocks("attacks.md", "sh")
    (working_directory / "labels.csv").write_text("image,label,target\nphoto000,285,7\n")
    call_command(*shlex.split(command)[1:], "--steps", "2", "--model", SMALL_MODEL)
    rows = csv.DictReader((working_directory / "pairs/pairs.csv").read_text().splitlines())
    assert [(row["setting"], row["target"]) for row in rows] == [("BIM4", "7"), ("D2B30", "7")]
    for name in ("real/photo000.png", "BIM4/photo000.png", "D2B30/provenance.json"):
        assert (working_directory / "pairs" / name).is_file()


def test_library_example_prints_successful_result(working_directory, capsys):
    (code,) = read_code_blocks("attacks.md", "python")
    exec(code, {})
    confidence, success, ssim, _ = capsys.readouterr().out.split()
    assert float(confidence) > 0
    assert success == "True"
    assert 0.5 < float(ssim) < 1


# torchattacks pins old versions of other packages, so it is not a development dependency.
if find_spec("torchattacks"):

    @pytest.mark.parametrize("goal", ["targeted", "untargeted"])
    def test_torchattacks_example_succeeds(photos, tmp_path, monkeypatch, goal):
        spec_code, _, attack_code = read_code_blocks("plug-ins.md", "python")
        (tmp_path / "momentum_spec.py").write_text(spec_code)
        (tmp_path / "momentum_attack.py").write_text(attack_code)
        monkeypatch.syspath_prepend(tmp_path)
        spec = import_module("momentum_spec").Momentum(
            strength=8, steps=10, goal=goal, top=1, model=SMALL_MODEL
        )
        generator = Generator(spec, photos[:1], cache_directory=tmp_path)
        (result,) = generator.run(photos[:1])
        assert result.success
        assert result.linf == 8
        assert not any(layer.training for layer in generator.classifier.exact.modules())
