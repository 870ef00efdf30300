import io

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command

from attacks.specs import parse_setting
from study.authoring.attack_settings import save_setting
from study.data_collection import lifecycle
from study.errors import StudyError
from study.models import Job, Pair
from study.storage import image_store
from tests.factories import make_study, run_jobs
from tests.photos import SMALL_MODEL

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]


def get_image_path(digest):
    return settings.MEDIA_ROOT / digest[:2] / f"{digest}.png"


def generate_pairs():
    output = io.StringIO()
    call_command("generate", "pilot", stdout=output)
    run_jobs()
    return output.getvalue()


@pytest.fixture
def study():
    study = make_study(photo_count=3, setting_count=0, opened=False, test_drives=0)
    save_setting(study, parse_setting("BIM4", model=SMALL_MODEL, steps=1))
    generate_pairs()
    return study


def test_open_study_rejects_lost_images_until_they_are_regenerated(study):
    missing, damaged, left_out = Pair.objects.order_by("photo__name")
    get_image_path(missing.image).unlink()
    get_image_path(damaged.image).write_bytes(image_store.read_png(damaged.image)[:100])
    get_image_path(left_out.image).unlink()
    Pair.objects.filter(pk=left_out.pk).update(left_out=True)
    with pytest.raises(CommandError, match=r"2 pair.*photo000 under BIM4.*whichreal generate"):
        call_command("openstudy", "pilot")

    assert "Queued 2 pairs" in generate_pairs()
    lifecycle.open_study(study)
    assert Pair.objects.get(left_out=True) == left_out
    assert all(
        image_store.read_verified_png(pair.image) for pair in Pair.objects.filter(left_out=False)
    )


def test_repair_of_an_open_study_restores_images_and_keeps_rows(study, admin_client):
    lifecycle.open_study(study)
    rows = list(Pair.objects.order_by("pk").values())
    for row in rows:
        get_image_path(row["image"]).unlink()
    for _ in range(2):
        admin_client.post(f"/admin/study/study/{study.pk}/do/generate/")
    assert Job.objects.count() == 1
    run_jobs()
    assert list(Pair.objects.order_by("pk").values()) == rows
    assert all(image_store.read_verified_png(row["image"]) for row in rows)


def test_lost_photo_is_named_and_no_pair_is_deleted(study):
    pair = Pair.objects.get(photo__name="photo001")
    png = image_store.read_png(pair.real_image)
    get_image_path(pair.real_image).unlink()
    get_image_path(pair.image).unlink()
    try:
        with pytest.raises(CommandError, match=r"photo001.*import the same files again"):
            generate_pairs()
        with pytest.raises(StudyError, match="photo001"):
            lifecycle.open_study(study)
    finally:
        image_store.save_png(png)
    assert Pair.objects.count() == 3
