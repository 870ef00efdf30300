import csv
import io
import json
import re
import shutil
import zipfile
from collections import Counter
from xml.etree import ElementTree

import pytest
from django.core.management import call_command
from PIL import Image

from attacks.metrics import compute_metrics
from study.models import Pair
from study.reports import exports
from study.reports.formats import latex, methods, text
from study.reports.study_report import load_report
from study.simulation import in_process
from study.storage.image_store import read_pixels
from study.trials import tokens
from tests.factories import (
    choose_adversarial,
    choose_real,
    enrol_participant,
    make_study,
    submit_answers,
)
from tests.reports.renderers import compile_latex, load_workbook, render_file

pytestmark = pytest.mark.django_db
SPECIAL_CHARACTERS = '=1+1, "é" <b>\n[50%] $x_1$ \\input{x} & D²B 图'


def make_chooser(adversarial_count):
    """Choose the adversarial image in `adversarial_count` trials after the two test drives."""

    def choose(trial):
        is_fooled = 2 <= trial.position < 2 + adversarial_count
        return choose_adversarial(trial) if is_fooled else choose_real(trial)

    return choose


@pytest.fixture
def study():
    """Build a study with five raters at a rate of 10%, an outlier and four excluded runs."""
    study = make_study(photo_count=22, title=SPECIAL_CHARACTERS, completed_code="SECRET-CODE")
    study.settings.update(label=SPECIAL_CHARACTERS)
    for index, count in enumerate([2, 2, 2, 2, 2, 14]):
        submit_answers(enrol_participant(study, f"recruited-{index}"), make_chooser(count))
    submit_answers(enrol_participant(study, "recruited-left"), lambda _: {"chosen_side": "left"})
    submit_answers(enrol_participant(study, "recruited-gone"), choose_adversarial, trial_count=5)
    preview_token = tokens.sign_access_token(study, "preview")
    submit_answers(enrol_participant(study, study_pass=preview_token), choose_adversarial)
    in_process.simulate_participants(study, 1)
    return study


@pytest.fixture
def unfinished_report():
    study = make_study(setting_count=2)
    submit_answers(enrol_participant(study))
    return load_report(study)


def read_rows(report, name):
    return list(csv.DictReader(io.StringIO(render_file(report, name).decode("utf-8-sig"), "")))


def test_report_excludes_invalid_runs_and_outliers(study):
    report = load_report(study)
    (row,) = read_rows(report, "preferences.csv")
    assert (row["rate"], row["raters"], row["unfiltered_rate"]) == ("0.1", "5", "0.2")
    trials = read_rows(report, "trials.csv")
    reasons = Counter(trial["excluded_reason"] for trial in trials)
    assert reasons == {"": 120, "failed check: side bias": 20, "unfinished": 3}
    assert sum(trial["outlier"] == "1" for trial in trials) == 20


def test_analyze_reproduces_results_from_trials_csv(study, tmp_path):
    report = load_report(study)
    (tmp_path / "trials.csv").write_bytes(render_file(report, "trials.csv"))
    output = io.StringIO()
    call_command("analyze", tmp_path / "trials.csv", json=True, stdout=output)
    actual = json.loads(output.getvalue())
    expected = json.loads(render_file(report, "results.json"))
    assert actual == {key: expected[key] for key in actual}
    assert list(actual["settings"]) == [SPECIAL_CHARACTERS]


def test_successful_rate_excludes_failed_attacks(study):
    Pair.objects.filter(
        trials__position__in=[2, 3], trials__participant__recruiter_id="recruited-0"
    ).update(success=False)
    report = load_report(study)
    (row,) = report.settings.values()
    assert (row["success"], row["judgements"], row["successful"]["judgements"]) == (0.9, 100, 90)
    assert row["successful"]["rate"] <= 8 / 90
    assert "(1 of 6), leaving 100 judgements" in methods.render_methods(report)


@pytest.mark.slow
def test_html_is_self_contained_and_escapes_labels(study):
    html = render_file(load_report(study), "report.html").decode()
    assert "&lt;b&gt;" in html
    assert '"é" <b>' not in html
    assert {source[:10] for source in re.findall(r'src="([^"]*)', html)} == {"data:image"}


def test_workbook_contains_no_formula(study):
    book = load_workbook(load_report(study))
    assert book["preferences"]["A2"].value == SPECIAL_CHARACTERS
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)


@pytest.mark.parametrize("title", ["<r>a & <b</r>", "{=1+1}"])
def test_workbook_writes_excel_markup_as_text(title):
    cell = load_workbook(load_report(make_study(title=title)))["summary"]["A1"]
    assert (cell.value, cell.data_type) == (title, "s")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_table_compiles(study, tmp_path):
    table = latex.render_tables(load_report(study))
    compile_latex(tmp_path, r"\usepackage{booktabs}", f"\n{table}")
    assert "\\input" not in table
    assert "$10.0$" in table


@pytest.mark.slow
def test_simulated_report_marks_every_export(study):
    renderers = exports.get_file_renderers(load_report(study, simulated=True))
    figures = ["figures/forest.svg", "figures/tradeoff.svg"]
    for name in ["report.html", "methods.txt", "table.tex", *figures]:
        assert b"Simulated answers" in renderers[name](), name
    for name in ("preferences.csv", "trials.csv", "raters.csv", "participants.csv"):
        assert renderers[name]().endswith(b",1\r\n"), name
    assert json.loads(renderers["results.json"]())["simulated"] is True


def test_report_without_answers_says_so():
    assert b"No answers count yet" in render_file(load_report(make_study()), "report.html")


def test_unfinished_study_has_warnings(unfinished_report):
    warnings = " ".join(text.format_warnings(unfinished_report))
    assert "12 of 12 pairs lack their quota" in warnings
    assert "fewer than 5 raters: BIM1 and BIM2" in warnings
    assert "cannot fire" in warnings


def test_unfinished_study_exports_complete_tables(unfinished_report):
    row_counts = {
        "preferences": 2,
        "comparisons": 0,
        "raters": 1,
        "trials": 6,
        "other_trials": 2,
        "pairs": 16,
        "participants": 1,
    }
    book = load_workbook(unfinished_report)
    codebook = read_rows(unfinished_report, "codebook.csv")
    assert book.sheetnames == ["summary", *row_counts]
    for name, row_count in row_counts.items():
        columns = [row["column"] for row in codebook if row["file"] == f"{name}.csv"]
        rows = read_rows(unfinished_report, f"{name}.csv")
        assert [list(row) for row in rows] == [columns] * row_count, name
        assert [cell.value for cell in book[name][1]] == columns, name
        assert book[name].max_row == 1 + row_count, name
    rows = read_rows(unfinished_report, "preferences.csv")
    assert {(row["rate"], row["low"], row["verdict"], row["l2"]) for row in rows} == {
        ("0.0", "", "inconclusive", "2000.0"),
        ("", "", "no answers", "2000.0"),
    }


@pytest.mark.slow
def test_unfinished_study_exports_valid_documents_and_figures(unfinished_report):
    renderers = exports.get_file_renderers(unfinished_report)
    assert json.loads(renderers["results.json"]())["pairs_under_quota"] == 12
    assert b"which 12 pairs had not reached" in renderers["methods.txt"]()
    assert rb"\caption{The study is unfinished." in renderers["table.tex"]()
    assert b"<li>The study is unfinished" in renderers["report.html"]()
    assert "figures/raters.svg" not in renderers
    for name in ("figures/forest", "figures/tradeoff"):
        svg = renderers[f"{name}.svg"]()
        assert ElementTree.fromstring(svg).get("width") == "504pt"
        assert b"Adversarial image picked as real" in svg
        assert renderers[f"{name}.pdf"]().startswith(b"%PDF")
        assert Image.open(io.BytesIO(renderers[f"{name}.png"]())).width == 1400


@pytest.mark.slow
def test_bundle_is_anonymous_and_reproduces_without_database(study, installation):
    for pair in Pair.objects.all():
        metrics = compute_metrics(read_pixels(pair.real_image), read_pixels(pair.image))
        Pair.objects.filter(pk=pair.pk).update(**metrics)
    published = installation.directory / "published"
    unpacked = installation.directory / "unpacked"
    reproduced = installation.directory / "reproduced"
    call_command("report", "pilot", out=published, bundle=True)
    zipfile.ZipFile(published / "bundle.zip").extractall(unpacked)
    secrets = [b"recruited-", b"SECRET-CODE"]
    for participant in study.participants.all():
        secrets += [participant.identity.encode(), participant.code.encode()]
    workbook = zipfile.ZipFile(unpacked / "report.xlsx")
    contents = [path.read_bytes() for path in unpacked.rglob("*.*")]
    contents += map(workbook.read, workbook.namelist())
    assert not any(secret in content for secret in secrets for content in contents)

    installation.run_command("reproduce", published / "bundle.zip", "--out", reproduced)
    assert not installation.data_directory.exists()
    tables = ["preferences.csv", "trials.csv", "pairs.csv", "participants.csv"]
    for name in ["results.json", "methods.txt", "table.tex", *tables]:
        assert (reproduced / name).read_bytes() == (published / name).read_bytes(), name

    trials = unpacked / "trials.csv"
    trials.write_bytes(trials.read_bytes().replace(b",1,,0,", b",0,,0,", 1))
    result = installation.run_command("reproduce", unpacked, expected_status=1)
    assert "published 0.1, found 0.09" in result.stderr
