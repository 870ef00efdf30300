"""Supplied images, loaded from a study file as a researcher would."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from study.authoring import photos, study_dumps, study_files
from study.data_collection import lifecycle
from study.errors import StudyError
from study.generation.pairs import get_generation_status, queue_missing_pairs
from study.inputs.pair_checks import ColourVersionChooser
from study.inputs.study_file import read_study_file
from study.models import Setting
from study.outputs import OutputDirectory
from study.reports.formats.text import format_warnings
from study.reports.study_report import load_report
from study.storage import image_store
from tests.factories import run_jobs
from tests.photos import SMALL_MODEL, build_swapped_profile, make_photo

PHOTO_COUNT = 4
NAMES = [f"photo{index:03}" for index in range(PHOTO_COUNT)]
PROFILE = build_swapped_profile()


def add_noise(pixels, amplitude=2):
    signs = np.random.default_rng(0).choice([-1, 1], pixels.shape)
    return (pixels + amplitude * signs).clip(0, 255).astype(np.uint8)


def resize_pixels(pixels, size=(224, 224), box=None):
    return np.asarray(Image.fromarray(pixels).resize(size, box=box))


@pytest.fixture
def write_images(tmp_path):
    def write_directory(
        directory, edit=np.asarray, pattern="{}.png", indices=range(PHOTO_COUNT), **options
    ):
        (tmp_path / directory).mkdir(exist_ok=True)
        for index in indices:
            image = Image.fromarray(edit(make_photo(index).pixels))
            path = tmp_path / directory / pattern.format(make_photo(index).name)
            image.save(path, compress_level=1, **options)

    write_directory("photos")
    return write_directory


@pytest.fixture
def load_setting(tmp_path):
    def write_and_load(options=""):
        if (tmp_path / "real").exists():
            options += '\nreal_images = "real"'
        (tmp_path / "study.toml").write_text(
            'slug = "pilot"\nphotos = "photos"\ntest_drives = 0\n[[settings]]\nname = "ours"\n'
            f'images = "adv"\ngoal = "untargeted"\nmodel = "{SMALL_MODEL}"\n{options}'
        )
        study, result = study_files.load_study(read_study_file(tmp_path / "study.toml"))
        return study.settings.get(), result.warnings

    return write_and_load


def get_load_error(load_setting, options=""):
    with pytest.raises(StudyError) as raised:
        load_setting(options)
    assert not Setting.objects.exists()
    return str(raised.value)


def measure_linf(setting):
    return max(
        np.abs(
            image_store.read_pixels(setting.supplied[row.name]).astype(int)
            - image_store.read_pixels(setting.get_real_digest(row))
        ).max()
        for row in setting.study.photos.all()
    )


def swap_files(directory):
    first, second = (directory / f"{name}.png" for name in NAMES[:2])
    content = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(content)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda pixels: np.roll(pixels, 3, axis=1), "shifted by 3 px across and 0 px down"),
        (lambda pixels: np.roll(pixels, -1, axis=0), "shifted by 0 px across and -1 px down"),
        (lambda pixels: resize_pixels(pixels, box=(14, 14, 210, 210)), "different crops"),
        (lambda pixels: resize_pixels(pixels, box=(5, 5, 219, 219)), "different crops"),
        (np.fliplr, "mirrored"),
        (np.rot90, "rotated by 90° to the left"),
        (lambda pixels: pixels[..., ::-1], "red and blue are exchanged"),
    ],
)
def test_load_study_reports_cause_of_each_mismatch_in_late_files(
    write_images, load_setting, edit, cause
):
    for directory, transform in (("photos", np.asarray), ("adv", add_noise)):
        write_images(directory, transform, indices=range(23))
    write_images("adv", lambda pixels: add_noise(edit(pixels)), indices=[20, 21])
    line = get_load_error(load_setting).splitlines()[1]
    assert line.startswith("photo020.png, photo021.png: ")
    assert cause in line


def test_load_study_rejects_swapped_files_despite_allow_misaligned(
    write_images, load_setting, tmp_path
):
    write_images("adv", add_noise)
    swap_files(tmp_path / "adv")
    errors = get_load_error(load_setting, "allow_misaligned = true")
    assert "photo000.png shows the photo photo001" in errors
    assert "photo001.png shows the photo photo000" in errors


def test_load_study_checks_real_images_against_photos(write_images, load_setting, tmp_path):
    write_images("real", lambda pixels: resize_pixels(pixels, (299, 299)))
    write_images("adv", lambda pixels: add_noise(resize_pixels(pixels, (299, 299))))
    for directory in ("real", "adv"):
        swap_files(tmp_path / directory)
        write_images(
            directory, lambda pixels: resize_pixels(pixels[:99, :99], (299, 299)), indices=[2]
        )
    errors = get_load_error(load_setting)
    assert "photo000.png shows the photo photo001" in errors
    assert "photo002.png: the real image shows neither" in errors
    assert "photo003" not in errors


@pytest.mark.parametrize("size", [(400, 300), (224, 224), (299, 299)])
def test_load_study_accepts_uncropped_real_images_of_any_size(write_images, load_setting, size):
    write_images("photos", lambda pixels: resize_pixels(pixels, (400, 300)))
    write_images("real", lambda pixels: resize_pixels(pixels, size))
    write_images("adv", lambda pixels: add_noise(resize_pixels(pixels, size)))
    setting, _ = load_setting()
    assert (setting.width, setting.height) == size


def shift_hue(pixels):
    hsv = np.array(Image.fromarray(pixels).convert("HSV"))
    hsv[..., 0] += pixels[0, 0, 0]
    return np.asarray(Image.frombytes("HSV", (224, 224), hsv.tobytes()).convert("RGB"))


def add_blobs(pixels):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=pixels.shape), (2, 2, 0))
    return (pixels + 32 * np.sign(noise)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("attack", [lambda pixels: add_noise(pixels, 64), add_blobs, shift_hue])
def test_load_study_accepts_strong_and_recolouring_attacks(write_images, load_setting, attack):
    write_images("photos", indices=range(12))
    write_images("adv", attack, indices=range(12))
    setting, warnings = load_setting()
    assert (len(setting.supplied), warnings) == (12, [])


def test_allow_misaligned_turns_shift_into_warning(write_images, load_setting):
    write_images("adv", lambda pixels: np.roll(pixels, 5, axis=0))
    assert "allow_misaligned = true" in get_load_error(load_setting)
    _, warnings = load_setting("allow_misaligned = true")
    assert "shifted by 0 px across and 5 px down" in warnings[0]


def test_load_study_rejects_different_jpeg_quality(write_images, load_setting):
    write_images("real", pattern="{}.jpg", quality=100)
    write_images("adv", add_noise, pattern="{}.jpg", quality=30)
    assert "a lower JPEG quality than its real image" in get_load_error(load_setting)
    write_images("adv", add_noise, pattern="{}.jpg", quality=100)
    assert len(load_setting()[0].supplied) == PHOTO_COUNT


def test_load_study_accepts_only_lossless_webp(write_images, load_setting):
    write_images("adv", add_noise, pattern="{}.webp")
    assert "is a lossy WebP" in get_load_error(load_setting)
    write_images("adv", add_noise, pattern="{}.webp", lossless=True, exif=Image.Exif().tobytes())
    assert measure_linf(load_setting()[0]) == 2


def test_load_study_rejects_16_bit_png(write_images, load_setting, tmp_path):
    def build_chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    write_images("adv", add_noise)
    samples = (make_photo(1).pixels.astype(int) * 257).astype(">u2")
    (tmp_path / "adv/photo001.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + build_chunk(b"IHDR", struct.pack(">IIBBBBB", 224, 224, 16, 2, 0, 0, 0))
        + build_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in samples)))
        + build_chunk(b"IEND", b"")
    )
    assert "photo001.png has 16-bit samples" in get_load_error(load_setting)


@pytest.mark.parametrize("has_real_images", [False, True])
@pytest.mark.parametrize("pipeline", ["raw", "raw, profile kept", "converted"])
def test_load_study_selects_matching_colour_version(
    write_images, load_setting, has_real_images, pipeline
):
    for directory in ["photos", "real"][: 1 + has_real_images]:
        write_images(directory, icc_profile=PROFILE)
    if pipeline == "converted":
        write_images("adv", lambda pixels: add_noise(pixels[..., ::-1]))
    else:
        write_images("adv", add_noise, icc_profile=PROFILE if "kept" in pipeline else None)
    assert measure_linf(load_setting()[0]) <= (4 if pipeline == "converted" else 2)


@pytest.mark.parametrize("pattern", ["{}_adv.png", "adv-{}.png", "bim_{}_eps4.png", "{}.jpg.png"])
def test_load_study_matches_stem_with_added_words(write_images, load_setting, pattern):
    write_images("adv", add_noise, pattern)
    assert measure_linf(load_setting()[0]) == 2


def test_load_study_rejects_two_files_for_one_photo(write_images, load_setting):
    write_images("adv", add_noise, "{}_adv.png")
    write_images("adv", add_noise, "{}_v2.png", indices=[1])
    assert "photo001_adv.png and photo001_v2.png are each for photo001" in get_load_error(
        load_setting
    )


def test_load_study_rejects_real_images_that_shadow_adversarial_ones(write_images, load_setting):
    write_images("adv")
    write_images("adv", add_noise, "{}_adv.png")
    assert "equal the real images" in get_load_error(load_setting)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_skip_missing_study_generates_and_reloads(write_images, load_setting, tmp_path):
    write_images("adv", add_noise, indices=[0, 1, 3])
    assert "no image for 1 photo(s): photo002" in get_load_error(load_setting)
    setting, warnings = load_setting("skip_missing = true")
    assert "photo002" in warnings[0]
    study = setting.study
    queue_missing_pairs(study)
    run_jobs()
    assert setting.pairs.count() == 3
    assert not lifecycle.validate_study(study).errors
    report_warnings = format_warnings(load_report(study))
    assert any(
        "No image was supplied for some photos under ours" in text for text in report_warnings
    )

    study_dumps.dump_study(study, OutputDirectory(tmp_path / "out", "dumpstudy"))
    study_files.load_study(read_study_file(tmp_path / "out/study.toml"))
    photos.delete_photos(study, [study.photos.get(name="photo002").pk])
    assert [(row.generated_count, row.expected_count) for row in get_generation_status(study)] == [
        (3, 3)
    ]


def test_load_study_accepts_strong_attack_on_blank_photo_but_rejects_other_photo(
    write_images, load_setting
):
    def make_blank(pixels):
        return np.full_like(pixels, 230)

    write_images("photos", make_blank, indices=[0])
    write_images("adv", add_blobs)
    write_images("adv", lambda pixels: add_blobs(make_blank(pixels)), indices=[0])
    load_setting()
    Setting.objects.all().delete()
    write_images("adv", add_blobs, indices=[0])
    assert "photo000.png: the two images are not aligned" in get_load_error(load_setting)


@pytest.mark.parametrize("start", ["saturated", "pale"])
def test_colour_version_chooser_is_robust_to_clipping(start):
    saturated = make_photo(1).pixels
    pale = (0.85 * saturated + 0.15 * saturated.mean(axis=2, keepdims=True)).astype(np.uint8)
    source, other = (saturated, pale) if start == "saturated" else (pale, saturated)
    for versions, expected in (((source, other), False), ((other, source), True)):
        chooser = ColourVersionChooser()
        chooser.add_pair(add_noise(source, 80), *versions)
        assert chooser.is_alternative_closer() == expected
