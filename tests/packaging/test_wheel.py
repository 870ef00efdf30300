import sys
import urllib.request

from tests.installation import REPOSITORY_ROOT, wait_until
from tests.packaging.wheels import install_wheel


def list_files(directory):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path for path in paths if "__pycache__" not in path.parts}


def test_wheel_has_every_source_file(installation):
    site = install_wheel(REPOSITORY_ROOT, installation)
    assert len(list(site.glob("attacks/weights/*.safetensors"))) == 3
    assert list_files(site / "attacks") == list_files(REPOSITORY_ROOT / "attacks")
    assert list_files(site / "study") >= list_files(REPOSITORY_ROOT / "study")
    assert list_files(site / "study/templates") == list_files(REPOSITORY_ROOT / "templates")


def test_wheel_serves_demo_and_starts_worker_outside_checkout(installation):
    site = install_wheel(REPOSITORY_ROOT, installation)
    installation.program = [sys.executable, "-m", "study.management.main"]
    result = installation.run_command("shell", "-c", "import study; print(study.__file__)")
    assert str(site) in result.stdout

    server = installation.start_server(command="demo")
    for path, expected in (
        ("/s/demo/", b"trials.css"),
        ("/admin/login/", b"study/admin/admin.css"),
        ("/static/study/trials/trials.css", b"#stage"),
        ("/static/admin/css/base.css", b"body"),
    ):
        assert expected in urllib.request.urlopen(server.url + path).read()
    wait_until(lambda: installation.fetch_rows("SELECT 1 FROM study_job WHERE state = 'running'"))
