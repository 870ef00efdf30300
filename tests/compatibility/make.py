"""Write a data directory, backup and bundle to tests/compatibility/VERSION/, once per release.

python -m tests.compatibility.make
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

import attacks

PROGRAM = [sys.executable, str(Path(attacks.__file__).parents[1] / "manage.py")]
STUDY_FILE = """
slug = "live"
photos = "photos"
design = "mixed"
test_drives = 1
exposure_ms = 50
texts = { question = "Welches ist echt? 图" }
settings = [
    { name = "BIM0.4", model = "resnet18.a1_in1k", steps = 4 },
    { name = "blurred", images = "blurred", model = "resnet18.a1_in1k" },
]
"""
CREATE_USER_SCRIPT = (
    "from django.contrib.auth.models import User; User.objects.create_superuser('admin')"
)


def draw_photos(directory):
    """Draw flat shapes, which keep the archives small."""
    for index, colour in enumerate(("teal", "tomato", "gold")):
        image = Image.new("RGB", (224, 224), "white")
        ImageDraw.Draw(image).regular_polygon((112, 112, 90), 3 + index, fill=colour)
        for name, version in (("photos", image), ("blurred", image.reduce(2).resize(image.size))):
            (directory / name).mkdir(exist_ok=True)
            version.save(directory / name / f"{colour}.png")


def write_archives(output_directory, directory):
    def run_command(*arguments):
        subprocess.run([*PROGRAM, *map(str, arguments)], cwd=directory, check=True)

    draw_photos(directory)
    (directory / "study.toml").write_text(STUDY_FILE)
    run_command("loadstudy", "study.toml")
    run_command("generate", "live", "--wait")
    run_command("openstudy", "live")
    run_command("rehearse", "live", "--participants", 6)
    run_command("shell", "-c", CREATE_USER_SCRIPT)
    run_command("defend", "live", "--defence", "jpeg", "--wait")
    run_command("backup", output_directory / "backup.zip")
    run_command("report", "live", "--simulated", "--bundle", "--out", "report")
    shutil.copy(directory / "report/bundle.zip", output_directory)
    shutil.make_archive(output_directory / "data", "zip", directory / "whichreal-data")


if __name__ == "__main__":
    release_directory = Path(__file__).parent / attacks.__version__
    release_directory.mkdir()
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_archives(release_directory, Path(temporary_directory))
