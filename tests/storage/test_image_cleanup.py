import os
import secrets
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from study.authoring import studies
from study.errors import StudyError
from study.models import Photo, Setting, Study
from study.storage import image_store
from study.storage.image_cleanup import (
    delete_released_images,
    delete_unused_images,
    protect_images,
)

pytestmark = pytest.mark.django_db(transaction=True)


def save_image():
    return image_store.save_png(secrets.token_bytes(16))


def is_stored(digest):
    try:
        return bool(image_store.read_png(digest))
    except StudyError:
        return False


def create_study(slug, *digests):
    study = Study.objects.create(slug=slug, title=slug)
    for digest in digests:
        Photo.objects.create(study=study, name=digest, image=digest)
    return study


def test_deleting_a_study_in_the_admin_deletes_only_unshared_images(admin_client):
    unshared, shared, shared_real, calibration, supplied = (save_image() for _ in range(5))
    study = create_study("first", unshared, shared, shared_real)
    study.calibration_photos.create(image=calibration)
    Setting.objects.create(study=study, supplied={"a": supplied})
    Setting.objects.create(study=create_study("second", shared), supplied_real={"a": shared_real})
    admin_client.post(f"/admin/study/study/{study.pk}/delete/", {"post": "yes"})
    assert not any(map(is_stored, [unshared, calibration, supplied]))
    assert all(map(is_stored, [shared, shared_real]))


def test_rolled_back_deletion_keeps_the_images():
    digest = save_image()
    study = create_study("first", digest)
    with transaction.atomic():
        studies.delete_study(study)
        transaction.set_rollback(True)
    delete_released_images()
    assert is_stored(digest)


def test_calibration_photo_is_kept_while_its_setting_has_jobs():
    digest = save_image()
    study = create_study("first", digest)
    setting = Setting.objects.create(study=study, calibrated_on={"photos": [{"image": digest}]})
    setting.jobs.create()
    with delete_unused_images(study):
        study.photos.all().delete()
    assert is_stored(digest)
    with delete_unused_images(study):
        setting.jobs.update(state="cancelled")
    assert not is_stored(digest)


def test_concurrent_import_protects_its_image_from_deletion():
    shared = save_image()
    unshared = save_image()
    study = create_study("first", shared, unshared)
    saved = threading.Event()
    deleted = threading.Event()

    def import_image():
        with protect_images():
            digest = image_store.save_png(image_store.read_png(shared))
            saved.set()
            assert deleted.wait(20)
            create_study("second", digest)
        connection.close()

    with ThreadPoolExecutor() as pool:
        importing = pool.submit(import_image)
        assert saved.wait(20)
        studies.delete_study(study)
        deleted.set()
        importing.result()
    assert is_stored(shared)
    assert not is_stored(unshared)


def test_failed_import_leaves_no_images():
    existing = save_image()
    create_study("first", existing)
    with pytest.raises(StudyError), protect_images(), ThreadPoolExecutor() as pool:  # noqa: PT012
        with protect_images():
            added = pool.submit(save_image).result()
        image_store.save_png(image_store.read_png(existing))
        assert is_stored(added)
        raise StudyError
    assert not is_stored(added)
    assert is_stored(existing)


def test_image_mode_follows_the_umask(settings):
    previous_umask = os.umask(0o022)
    try:
        digest = save_image()
    finally:
        os.umask(previous_umask)
    (path,) = settings.MEDIA_ROOT.glob(f"*/{digest}.png")
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
