import html
import json
import re
import zipfile
from collections import Counter
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from study.analysis.options import Options
from study.inputs.judgements import JudgementFile
from study.models import Evaluation, Pair
from study.reports import exports
from study.reports.formats import html_report, latex
from study.reports.formats.methods import render_methods
from study.reports.formats.text import format_findings, format_warnings
from study.reports.old_method import compute_version_1_results
from study.reports.report import Report
from study.reports.study_report import load_report
from study.trials import quotas
from tests.analysis.tables import make_rows, make_table
from tests.factories import (
    choose_adversarial,
    choose_real,
    enrol_participant,
    make_study,
    submit_answers,
)
from tests.reports.renderers import render_file

pytestmark = pytest.mark.django_db
RELEASES_DIRECTORY = Path(__file__).parents[1] / "compatibility"


def build_table_report(rows, rule="two-sd"):
    return Report("table", JudgementFile(make_table(rows), None, Counter(), False), Options(rule))


def strip_tags(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def choose_alternately(trial):
    is_fooled = (trial.position + trial.participant_id) % 2
    return (choose_adversarial if is_fooled else choose_real)(trial)


@pytest.mark.slow
def test_unchanged_images_get_no_favourable_verdict_or_rank():
    study = make_study(photo_count=22, setting_count=2, design="mixed", equivalence_margin=30)
    Pair.objects.filter(setting__label="BIM1").update(success=False, linf=0)
    for _ in range(8):
        submit_answers(enrol_participant(study), choose_alternately)
    report = load_report(study)
    assert [row["verdict"] for row in report.settings.values()] == [
        "attack failed",
        "indistinguishable",
    ]
    ranking, verdict, failure, _ = format_findings(report)
    assert ranking.startswith("BIM2 (100% success) was picked as real in")
    assert verdict.endswith("of 50%: BIM2 (100% success).")
    assert failure.endswith("BIM1 (0% success, 20 of 20 pairs identical).")
    assert b"0% success, 20 of 20 pairs identical" in render_file(
        load_report(study), "figures/forest.svg"
    )
    assert "In 20 pairs it changed no pixel" in render_methods(report)


@pytest.mark.parametrize(
    ("chosen_counts", "expected"),
    [
        ((20, 20), "A and B were picked as real equally often, in 40.0% of trials."),
        ((20, 20, 10), "A and B were picked as real most often, in 40.0% of trials, and C least"),
        ((20, 10, 10), "and B and C least often, in 20.0% of trials."),
    ],
)
def test_ranking_names_ties(chosen_counts, expected):
    rows = [
        row
        for name, count in zip("ABC", chosen_counts, strict=False)
        for row in make_rows([count] * 3, setting=name)
    ]
    assert expected in format_findings(build_table_report(rows))[0]


def test_within_setting_rule_warns_for_each_small_setting():
    rows = make_rows([5, 5, 5, 5, 45]) + make_rows([5, 6] * 4, setting="B", first_rater=5)
    (warning,) = format_warnings(build_table_report(rows, "within-setting"))
    assert "cannot fire for A. It needs 6 scored raters in a setting" in warning


@pytest.mark.parametrize(
    ("catch_trials", "allowed_misses", "has_warning"), [(0, 0, True), (2, 2, True), (2, 1, False)]
)
def test_report_warns_without_effective_catch_trials(catch_trials, allowed_misses, has_warning):
    study = make_study(catch_trials=catch_trials, catch_misses_allowed=allowed_misses)
    assert ("click at random" in " ".join(format_warnings(load_report(study)))) == has_warning


def test_misclassified_count_is_unknown_without_labels():
    study = make_study()
    assert load_report(study).settings["BIM1"]["misclassified"] is None
    assert b"<td>unknown</td>" in render_file(load_report(study), "report.html")
    study.photos.update(label=1)
    assert b"<td>0 of 6</td>" in render_file(load_report(study), "report.html")


def evaluate_pairs(pairs):
    Evaluation.objects.bulk_create(
        Evaluation(
            pair=pair, defence="jpeg", success=pair.success, already_fooled=False, flagged=True
        )
        for pair in pairs
    )


def test_partial_defence_run_is_marked_incomplete(admin_client):
    study = make_study(setting_count=2)
    evaluate_pairs(quotas.get_main_pairs(study).filter(setting__label="BIM1")[:4])
    for name in ("defences", "report"):
        text = strip_tags(admin_client.get(reverse(f"admin:{name}", args=[study.pk])).text)
        assert "4 of 6, incomplete" in text
        assert "0 of 6, incomplete" in text
    assert "Those results are not final" in text
    # These pairs are flagged and still succeed, which the footnote must allow.
    assert "JPEG detects nothing" in text


def test_all_pages_count_only_main_pairs(admin_client):
    study = make_study(photo_count=10)
    main_ids = list(quotas.get_main_pairs(study).values_list("pk", flat=True))
    Pair.objects.filter(pk__in=main_ids[:2]).update(success=False)
    evaluate_pairs(Pair.objects.all())
    for name in ("dashboard", "defences", "report"):
        text = strip_tags(admin_client.get(reverse(f"admin:{name}", args=[study.pk])).text)
        assert " 75% " in text, name
        assert " 80% " not in text, name


def test_live_report_links_every_export(admin_client):
    study = make_study()
    evaluate_pairs(Pair.objects.all())
    submit_answers(enrol_participant(study))
    markup = admin_client.get(reverse("admin:report", args=[study.pk])).text
    for name in exports.get_file_renderers(load_report(study)):
        assert f'href="{reverse("admin:export", args=[study.pk, name])}"' in markup


def test_tradeoff_figure_needs_main_pairs():
    study = make_study()
    submit_answers(enrol_participant(study))
    Pair.objects.update(left_out=True)
    assert html_report.list_figure_names(load_report(study)) == ["forest"]


@pytest.mark.slow
def test_figures_and_latex_use_labels_norms_and_comparisons():
    study = make_study(setting_count=2, design="mixed")
    study.settings.filter(label="BIM1").update(label="Weak one")
    for _ in range(4):
        submit_answers(enrol_participant(study))
    assert b"Weak one" in render_file(load_report(study), "figures/tradeoff.svg")
    table = latex.render_tables(load_report(study))
    assert r"$\ell_2$ & $\ell_\infty$" in table
    assert "$2000$ & $10.0$" in table
    assert "{BIM2} & {Weak one} & $+0.0$" in table


def reproduce_bundle(path):
    output = StringIO()
    call_command("reproduce", path, stdout=output)
    return output.getvalue()


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_reproduce_checks_old_bundle_by_its_method_version(version, tmp_path):
    zipfile.ZipFile(RELEASES_DIRECTORY / version / "bundle.zip").extractall(tmp_path)
    output = reproduce_bundle(tmp_path)
    assert "blurred/verdict: published inconclusive, now attack failed" in output

    results = json.loads((tmp_path / "results.json").read_text())
    results["settings"]["blurred"]["high"] = 0.5
    (tmp_path / "results.json").write_text(json.dumps(results))
    with pytest.raises(CommandError, match=r"blurred/high: published 0\.5"):
        reproduce_bundle(tmp_path)


def test_version_1_results_use_filtered_rates_alone():
    rows = make_rows([25] * 18 + [0] * 2) + make_rows([20] * 20, setting="B", first_rater=20)
    results = compute_version_1_results(build_table_report(rows))
    # The expected values were computed by the code of method version 1.
    assert results["settings"]["A"]["low"] == pytest.approx(0.4278307)
    assert results["settings"]["A"]["verdict"] == "indistinguishable"
    assert results["comparisons"][0]["p"] == pytest.approx(0.01415172)
