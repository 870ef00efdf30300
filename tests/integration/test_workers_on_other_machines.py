"""Workers that share PostgreSQL, Redis and S3 storage, and no disk."""

import pytest

from tests.installation import Installation, wait_until
from tests.integration.servers import SeaweedFS
from tests.photos import SMALL_MODEL

SETTINGS = [
    {"name": name, "model": SMALL_MODEL, "steps": 2} for name in ("BIM4", "Sparse", "SM30")
] + [{"name": "D2B30", "model": SMALL_MODEL, "reference": SMALL_MODEL, "steps": 2}]


@pytest.fixture(scope="module")
def storage():
    with SeaweedFS() as server:
        yield server


@pytest.fixture
def cluster(installation, postgres, redis, storage, request):
    urls = {
        "DATABASE_URL": postgres.create_database(request.node.name[:40]),
        "BROKER_URL": f"{redis.url[:-1]}1",
    }
    installation.env |= storage.env | urls | {"OMP_NUM_THREADS": "1"}
    return installation


def make_machine(cluster, name):
    (cluster.directory / name).mkdir()
    machine = Installation(cluster.directory / name)
    machine.env = cluster.env | {"WHICHREAL_HOME": str(machine.data_directory)}
    machine.processes = cluster.processes
    return machine


def fetch_pairs(cluster, slug):
    return cluster.fetch_rows(
        "SELECT s.label, photo.name, p.image, p.target, p.confidence FROM study_pair p "
        "JOIN study_setting s ON s.id = p.setting_id "
        "JOIN study_photo photo ON photo.id = p.photo_id "
        f"JOIN study_study study ON study.id = s.study_id WHERE slug = '{slug}' ORDER BY 1, 2"
    )


def test_pairs_depend_on_neither_worker_count_nor_storage_outage(cluster, storage):
    workers = [
        make_machine(cluster, name).start_command("worker", "--device", "cpu")
        for name in ("first", "second")
    ]
    for slug in ("shared", "alone"):
        cluster.load_study(5, SETTINGS, slug=slug, test_drives=1)
    wait_until(lambda: all("waiting for jobs" in worker.log.read_text() for worker in workers))
    assert "workers will need about" in cluster.run_command("generate", "shared", "--wait").stdout
    assert len(cluster.fetch_rows("SELECT DISTINCT worker FROM study_job")) == 2

    workers[0].terminate()
    workers[0].wait()
    storage.kill()
    cluster.run_command("generate", "alone")
    wait_until(lambda: "cannot be reached" in workers[1].log.read_text())
    storage.start()
    cluster.run_command("generate", "alone", "--wait")
    assert len(fetch_pairs(cluster, "shared")) == 20
    assert fetch_pairs(cluster, "shared") == fetch_pairs(cluster, "alone")
    assert cluster.fetch_rows("SELECT sum(failures) FROM study_job") == [(0,)]
    assert "JPEG" in cluster.run_command("defend", "alone", "--defence", "jpeg", "--wait").stdout

    url = cluster.start_server("--no-worker", "--processes", 1).url
    assert (
        "stored: 10"
        in cluster.run_command("rehearse", "shared", "--participants", 2, "--url", url).stdout
    )
    assert not list(cluster.directory.glob("**/data/**/*.png"))


def test_invalid_s3_keys_produce_a_user_error(cluster):
    cluster.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    assert (
        "Check the bucket and the AWS_" in cluster.load_study(1, SETTINGS, expected_status=1).stderr
    )


def test_deleting_a_study_deletes_its_objects(cluster, storage):
    cluster.load_study(2, SETTINGS[:1])
    script = """
from study.models import Study
from study.authoring import studies
from study.storage import image_store
digest = Study.objects.get().photos.first().image
image_store.read_verified_png(digest)
studies.delete_study(Study.objects.get())
try:
    image_store.read_png(digest)
except image_store.MissingImageError:
    print("deleted")
"""
    assert cluster.run_command("shell", "-v", 0, "-c", script).stdout == "deleted\n"
