import pytest

from attacks.specs import parse_setting
from study.authoring import study_dumps, study_files
from study.errors import StudyError
from study.inputs.study_file import read_study_file
from study.models import Study
from study.outputs import OutputDirectory
from tests.photos import write_photos

HEADER = 'slug = "pilot"\nphotos = "photos/"\n'
SETTING = '[[settings]]\nname = "bim4"\n'


@pytest.fixture
def load_study(tmp_path):
    write_photos(tmp_path / "photos", 3)

    def write_and_load(text, directory=tmp_path):
        (directory / "study.toml").write_text(text)
        return study_files.load_study(read_study_file(directory / "study.toml"))

    return write_and_load


def test_load_study_updates_existing_draft(load_study):
    load_study(HEADER + SETTING)
    study, result = load_study(
        f'{HEADER}exposure_ms = 900\n[[settings]]\nname = "D2B30"\nbound = "min-max"\n'
    )
    assert (study.photos.count(), result.added_count, study.exposure_ms) == (3, 0, 900)
    assert study.settings.get().spec == parse_setting("D2B30", bound="min-max")


def test_dump_study_round_trips(load_study, tmp_path):
    (tmp_path / "labels.csv").write_text("image,label,target\nphoto001,5,6\n")
    options = 'labels = "labels.csv"\ncalibration = "photos"\ndesign = "mixed"\n'
    options += '[texts]\nquestion = "Echt?"\n'
    study, _ = load_study(
        HEADER + options + SETTING + SETTING + 'label = "two, too"\ngoal = "untargeted"\n'
    )
    dumped = study_dumps.dump_study(study, OutputDirectory(tmp_path / "out", "dumpstudy"))
    reloaded, _ = load_study(dumped.replace('"pilot"', '"copy"', 1), tmp_path / "out")
    assert study_files.get_configuration(reloaded) == study_files.get_configuration(study) | {
        "slug": "copy"
    }
    columns = ("name", "image", "label", "target")
    assert set(reloaded.photos.values_list(*columns)) == set(study.photos.values_list(*columns))
    assert reloaded.calibration_photos.count() == 3


def test_load_study_warns_about_duplicate_and_skipped_files(load_study, tmp_path):
    (tmp_path / "photos" / "raw.dng").write_bytes(b"II")
    (tmp_path / "photos" / "second.png").write_bytes(
        (tmp_path / "photos" / "photo000.png").read_bytes()
    )
    study, result = load_study(HEADER + SETTING)
    assert study.photos.count() == 3
    assert result.warnings[0].endswith("raw.dng.")
    assert "second is the same photo as photo000" in result.warnings[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "'settings' is missing"),
        (HEADER + "exposure = 5\n" + SETTING, "Did you mean 'exposure_ms'"),
        (HEADER + "exposure_ms = 5.5\n" + SETTING, "whole number"),
        (HEADER + "exposure_ms = 5\n" + SETTING, "50"),
        (HEADER + 'colour_check = "no"\n' + SETTING, "a value like false"),
        (HEADER + 'design = "both"\n' + SETTING, "Use one-setting or mixed"),
        (HEADER + 'completed_url = "javascript:alert(1)"\n' + SETTING, "valid URL"),
        (
            HEADER + 'design = "mixed"\noutlier_rule = "within-setting"\n' + SETTING,
            "needs one setting",
        ),
        (HEADER + '[texts]\nqestion = "?"\n' + SETTING, "no text 'qestion'"),
        (HEADER + SETTING + "test_drives = 3\n", "unknown key 'test_drives'"),
        (HEADER + '[preset]\nname = "paper"\nmodel = "a"\n', "keys are name, robust_model"),
        (
            HEADER + 'barred_studies = ["absent"]\n' + SETTING,
            "lists 'absent', which does not exist",
        ),
        (HEADER + SETTING + "skip_missing = true\n", "skip_missing requires the key images"),
        (HEADER + SETTING + SETTING, "two settings are labelled 'BIM4'"),
        (HEADER + SETTING.replace("bim", "pgd"), "Unknown setting 'pgd4'"),
        (HEADER.replace("photos/", "absent") + SETTING, "does not exist"),
        (HEADER + 'labels = "C:\\Users\\me"\n', "write / for each backslash"),
        (HEADER + "title = Pilot\n", "not valid TOML.*line 3"),
    ],
)
def test_load_study_rejects_invalid_file_and_stores_nothing(load_study, text, cause):
    with pytest.raises(StudyError, match=cause):
        load_study(text)
    assert not Study.objects.exists()
