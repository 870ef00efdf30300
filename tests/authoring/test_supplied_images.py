import io
from pathlib import PurePosixPath

import numpy as np
import pytest
from PIL import Image

from attacks.images import decode_png
from attacks.specs import MeasurementSpec
from study.authoring import study_dumps, study_files, supplied_images
from study.data_collection import lifecycle
from study.errors import StudyError
from study.generation.pairs import queue_missing_pairs
from study.inputs.photos import SourceFile
from study.inputs.study_file import read_study_file
from study.inputs.supplied_files import SuppliedFiles
from study.outputs import OutputDirectory
from study.storage import image_store
from tests.factories import (
    decode_stimulus,
    enrol_participant,
    get_auth_headers,
    make_study,
    run_jobs,
)
from tests.photos import SMALL_MODEL, build_swapped_profile, make_photo

SPEC = MeasurementSpec(model=SMALL_MODEL)


def make_real_image(index, size=(224, 224)):
    return np.asarray(Image.fromarray(make_photo(index).pixels).resize(size))


def make_adversarial_image(index, size=(224, 224)):
    noise = np.random.default_rng(index).integers(-20, 21, (*size[::-1], 3))
    return (make_real_image(index, size) + noise).clip(0, 255).astype(np.uint8)


def build_sources(
    make_image=make_adversarial_image,
    size=(224, 224),
    count=3,
    edit=lambda image: image,
    image_format="PNG",
    **save_options,
):
    files = []
    for index in range(count):
        buffer = io.BytesIO()
        edit(Image.fromarray(make_image(index, size))).save(buffer, image_format, **save_options)
        path = PurePosixPath(f"out/PHOTO{index:03}.{image_format}")
        files.append(SourceFile(path, 1, buffer.getvalue))
    return files


def import_images(study, sources, real_sources=(), spec=SPEC):
    return supplied_images.import_setting(study, "ours", SuppliedFiles(sources, real_sources), spec)


@pytest.fixture
def study():
    return make_study(photo_count=3, setting_count=0, test_drives=0, opened=False)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("size", [(224, 224), (299, 299), (1024, 701)])
def test_supplied_images_are_measured_and_served_unchanged(study, client, admin_client, size):
    real_sources = build_sources(make_real_image, size=size) if size != (224, 224) else []
    import_warnings = import_images(study, build_sources(size=size), real_sources)
    assert "measured as untargeted" in import_warnings[0]
    queue_missing_pairs(study)
    run_jobs()
    warnings = lifecycle.open_study(study)
    assert any("two of 1024 x 701" in warning for warning in warnings) == (size[0] == 1024)
    participant = enrol_participant(study)
    for trial in participant.trials.all():
        response = client.get(f"/s/pilot/trials/{trial.position}", **get_auth_headers(participant))
        shown = decode_stimulus(response)[:: 1 if trial.adversarial_side == "left" else -1]
        index = int(trial.photo.name[-1])
        assert np.array_equal(
            shown, [make_adversarial_image(index, size), make_real_image(index, size)]
        )
        assert (trial.pair.linf, trial.pair.target) == (20, None)
    assert participant.trials_planned == 3
    for page in (f"images/{trial.pair.real_image}.png", f"pairs/{trial.pair_id}/difference.png"):
        response = admin_client.get(f"/admin/study/study/{study.pk}/{page}")
        assert decode_png(response.content).shape == (*size[::-1], 3)


def test_dump_study_round_trips_real_images(study, tmp_path):
    sources = build_sources(size=(64, 48), image_format="JPEG")
    import_images(study, sources, build_sources(make_real_image, (64, 48), image_format="JPEG"))
    text = study_dumps.dump_study(study, OutputDirectory(tmp_path, "dumpstudy"))
    text = text.replace('slug = "pilot"', 'slug = "again"')
    (tmp_path / "study.toml").write_text(text)
    reloaded, _ = study_files.load_study(read_study_file(tmp_path / "study.toml"))
    columns = ("supplied", "supplied_real", "width")
    assert reloaded.settings.values(*columns).get() == study.settings.values(*columns).get()
    actual = image_store.read_pixels(reloaded.settings.get().supplied["photo001"])
    assert np.array_equal(actual, Image.open(io.BytesIO(sources[1].read())))


@pytest.mark.parametrize(
    ("options", "real_options", "cause"),
    [
        ({}, {"image_format": "JPEG"}, "is lossless while its real image is a JPEG"),
        ({"size": (300, 300)}, {"size": (299, 299)}, "is 300 x 300 while"),
        ({"size": (1025, 64)}, {"size": (1025, 64)}, "from 32 to 1,024"),
        ({}, {"count": 2}, "no real image for 1 photo"),
        ({}, {"edit": lambda image: image.rotate(90)}, "are not aligned"),
    ],
)
def test_import_setting_rejects_mismatched_real_images(study, options, real_options, cause):
    with pytest.raises(StudyError, match=cause):
        import_images(
            study, build_sources(**options), build_sources(make_real_image, **real_options)
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"count": 2}, "no image for 1 photo"),
        ({"edit": lambda image: image.resize((299, 299))}, "(?s)is 299 x 299.*as real_images"),
        (
            {"edit": lambda image: image.resize((224, 224), box=(14, 14, 210, 210))},
            "are not aligned",
        ),
        ({"edit": lambda image: image.putalpha(128) or image}, "transparency"),
        ({"image_format": "JPEG"}, "(?s)is a JPEG.*as real_images"),
        ({"icc_profile": build_swapped_profile()}, "another colour profile"),
    ],
)
def test_import_setting_rejects_visible_difference_from_photo(study, options, cause):
    with pytest.raises(StudyError, match=cause):
        import_images(study, build_sources(**options))
    assert not study.settings.exists()


def test_import_setting_rejects_targeted_goal_without_targets(study):
    with pytest.raises(StudyError, match="every photo's target"):
        import_images(study, build_sources(), spec=MeasurementSpec(goal="targeted"))
