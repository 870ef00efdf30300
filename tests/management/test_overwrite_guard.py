import os
import stat
import zipfile

import pytest
from django.core.management import CommandError, call_command

from study.errors import StudyError
from study.outputs import OutputDirectory
from tests.factories import make_study
from tests.photos import write_photos


def write_output(directory, content, command="report", **options):
    OutputDirectory(directory, command, **options).write_file("tables/a.csv", content)
    return directory / "tables/a.csv"


def test_command_replaces_owned_file_after_directory_moves(tmp_path):
    write_output(tmp_path / "first", b"1")
    (tmp_path / "first").rename(tmp_path / "second")
    assert write_output(tmp_path / "second", b"2").read_bytes() == b"2"


def test_edited_file_needs_overwrite(tmp_path):
    path = write_output(tmp_path, b"1")
    path.write_bytes(b"edited")
    with pytest.raises(StudyError, match=r"a\.csv.*--overwrite"):
        write_output(tmp_path, b"2")
    assert path.read_bytes() == b"edited"
    assert write_output(tmp_path, b"2", overwrite=True).read_bytes() == b"2"
    assert write_output(tmp_path, b"3").read_bytes() == b"3"


def test_file_of_another_command_needs_overwrite(tmp_path):
    write_output(tmp_path, b"1", command="attack")
    with pytest.raises(StudyError, match="--overwrite"):
        write_output(tmp_path, b"2")


def test_input_is_never_replaced_or_deleted(tmp_path):
    path = write_output(tmp_path, b"1")
    (tmp_path / "link.csv").symlink_to(path)
    output = OutputDirectory(tmp_path, "report", True, [tmp_path / "link.csv"])
    with pytest.raises(StudyError, match="the input"):
        output.write_file("tables/a.csv", b"2")
    output.delete_files(["tables/a.csv"])
    assert path.read_bytes() == b"1"


def test_failed_write_keeps_previous_file(tmp_path):
    path = write_output(tmp_path, b"1")
    output = OutputDirectory(tmp_path, "report")
    with pytest.raises(ZeroDivisionError), output.open_file("tables/a.csv") as file:
        file.write(b"%d" % (1 // 0))
    assert list(path.parent.iterdir()) == [path]
    assert output.is_owned_file("tables/a.csv")


def test_output_mode_follows_umask(tmp_path):
    previous_umask = os.umask(0o027)
    try:
        path = write_output(tmp_path, b"1")
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.slow
def test_report_keeps_user_files_and_replaces_owned_files(db, tmp_path):
    make_study()
    (tmp_path / "methods.txt").write_text("draft")
    (tmp_path / "evaluations.csv").write_text("results")
    with pytest.raises(CommandError, match=r"methods\.txt.*--overwrite"):
        call_command("report", "pilot", out=tmp_path)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"draft", "results"}

    call_command("report", "pilot", out=tmp_path, overwrite=True, bundle=True)
    call_command("report", "pilot", out=tmp_path, bundle=True)
    assert (tmp_path / "methods.txt").read_text() != "draft"
    assert (tmp_path / "evaluations.csv").read_text() == "results"
    with pytest.raises(CommandError, match="--overwrite"):
        call_command("reproduce", tmp_path / "bundle.zip", out=tmp_path)


def test_report_deletes_owned_outdated_figure(db, tmp_path):
    make_study()
    OutputDirectory(tmp_path, "report").write_file("figures/forest.png", b"outdated")
    call_command("report", "pilot", out=tmp_path)
    assert not (tmp_path / "figures/forest.png").exists()


def test_planes_refuses_to_replace_a_file(tmp_path):
    write_photos(tmp_path / "photos", 1)
    (tmp_path / "figure.png").write_bytes(b"figure")
    with pytest.raises(CommandError, match="--overwrite"):
        call_command("planes", tmp_path / "photos", out=tmp_path / "figure.png")


@pytest.mark.parametrize("members", [{"thesis.tex": ""}, {"backup.json": "", "secret-key": "x"}])
def test_backup_replaces_only_a_backup_of_this_installation(transactional_db, tmp_path, members):
    path = tmp_path / "archive.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    content = path.read_bytes()
    with pytest.raises(CommandError, match="--overwrite"):
        call_command("backup", path)
    assert path.read_bytes() == content

    call_command("backup", path, overwrite=True)
    call_command("backup", path)
    assert "tables/study_study.jsonl" in zipfile.ZipFile(path).namelist()
