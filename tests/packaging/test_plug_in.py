import csv
import json
import re

from tests.installation import REPOSITORY_ROOT
from tests.packaging.wheels import install_wheel
from tests.photos import SMALL_MODEL, write_photos

CHECK_FORM_SCRIPT = """
import sys
from django.contrib.auth.models import User
from django.test import Client
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.create_superuser("someone"))
assert b"settings/new/MI/" in client.get("/admin/study/study/1/").content
form = client.get("/admin/study/study/1/settings/new/MI/").content
assert b"The decay factor of the momentum." in form
assert "torch" not in sys.modules
"""


def test_documented_plug_in_gets_name_options_and_form(installation):
    source_directory = installation.directory / "momentum"
    source_directory.mkdir()
    page = (REPOSITORY_ROOT / "docs/plug-ins.md").read_text()
    for file_name, code in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.S):
        (source_directory / file_name).write_text(code)
    site_directory = install_wheel(source_directory, installation)

    write_photos(installation.directory / "photos", 1)
    command = f"attack photos --setting mi8 --decay 0.5 --steps 8 --model {SMALL_MODEL} --out pairs"
    installation.run_command(*command.split())
    (pair,) = csv.DictReader((installation.directory / "pairs/pairs.csv").read_text().splitlines())
    assert (pair["setting"], pair["linf"], pair["success"]) == ("MI8", "8", "1")
    provenance = json.loads((installation.directory / "pairs/MI8/provenance.json").read_text())
    identity = provenance["calibration"]["plug_in"]
    assert (identity["package"], identity["version"]) == ("momentum", "1")

    with (site_directory / "momentum_attack.py").open("a") as file:
        file.write("EDITED = True\n")
    stderr = installation.run_command(*command.split(), expected_status=1).stderr
    assert "cannot mix two versions" in stderr

    installation.load_study(1, [{"name": "MI8", "decay": 0.5}])
    installation.run_command("shell", "-c", CHECK_FORM_SCRIPT)

    (site_directory / "momentum_spec.py").write_text("raise ImportError('a library is missing')")
    stderr = installation.run_command("loadstudy", "pilot.toml", expected_status=1).stderr
    assert "was left out: a library is missing" in stderr
    assert "Unknown setting 'MI8'" in stderr
