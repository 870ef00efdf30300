import re

import pytest
from django.forms.models import model_to_dict

from attacks.metrics import METRICS, Metric
from attacks.specs import D2B, parse_setting
from study.models import Pair, Participant, Study
from tests.admin.forms import build_url
from tests.factories import enrol_participant, make_study, submit_answers


def test_setting_form_is_derived_from_spec(sign_in_researcher):
    study = make_study(setting_count=0, opened=False)
    client = sign_in_researcher("owner", study)
    url = build_url(study, "settings/new/D2B/")
    assert set(client.get(url).context["form"].fields) == {*D2B.model_fields, "label"}
    assert "less than or equal to 100" in client.post(url, {"strength": 300}).text
    assert "one ResNet" in client.post(url, {"strength": 30, "solver": "clipping"}).text

    client.post(url, {"strength": 25, "solver": "barrier", "smoothing": 0, "measure_planes": "on"})
    setting = study.settings.get()
    expected_spec = parse_setting("D2B25", solver="barrier", smoothing=0, measure_planes=True)
    assert (setting.label, setting.spec) == ("D2B25", expected_spec)


def test_add_settings_by_name_adds_none_if_one_is_unknown(sign_in_researcher):
    study = make_study(setting_count=0, opened=False)
    client = sign_in_researcher("owner", study)
    url = build_url(study, "settings/")
    assert "Unknown setting" in client.post(url, {"names": "BIM4, PGD2"}, follow=True).text
    assert not study.settings.exists()
    client.post(url, {"names": "bim 4 d2b30,"})
    assert [setting.label for setting in study.settings.all()] == ["BIM4", "D2B30"]


def test_open_study_accepts_title_and_ignores_design_change(sign_in_researcher):
    study = make_study()
    client = sign_in_researcher("owner", study)
    values = model_to_dict(study, ["slug", *Study.list_option_names()])
    values |= {"title": "New", "exposure_ms": 100}
    assert client.post(build_url(study, "change/"), values).url == build_url(study)
    study.refresh_from_db()
    assert (study.title, study.exposure_ms, study.state) == ("New", 5000, "open")
    assert study.researchers.get() == client.user


def test_texts_form_stores_only_changed_texts(sign_in_researcher):
    study = make_study(opened=False)
    client = sign_in_researcher("owner", study)
    url = build_url(study, "texts/")
    initial_texts = client.get(url).context["form"].initial
    values = {key: text.replace("\n", "\r\n") for key, text in initial_texts.items()}
    client.post(url, values | {"left": "Links"})
    assert Study.objects.get().texts == {"left": "Links"}


def test_erase_participant_requires_pseudonym(sign_in_researcher):
    study = make_study()
    participant = enrol_participant(study, "=ann")
    submit_answers(participant)
    client = sign_in_researcher("owner", study)
    url = build_url(study, f"participants/{participant.pk}/erase/")
    client.post(url, {"pseudonym": "yes"})
    assert Participant.objects.get().state == "finished"
    payments = client.get(build_url(study, "participants/payments.csv")).content
    assert payments.splitlines()[1].startswith(b"'=ann,")
    client.post(url, {"pseudonym": participant.pseudonym})
    assert Participant.objects.get().state == "withdrawn"


def test_simulation_redirects_to_report_marked_as_simulated(sign_in_researcher):
    study = make_study(opened=False)
    client = sign_in_researcher("owner", study)
    response = client.post(build_url(study, "do/rehearse/"), {"participants": 3}, follow=True)
    assert "Simulated answers" in response.text
    assert "No answers count yet" in client.get(build_url(study, "report/")).text


@pytest.mark.slow
def test_planner_compares_both_designs(sign_in_researcher):
    url = "/admin/study/study/planner/?setting_count=41&precision=10"
    table = sign_in_researcher("owner").get(url).context["table"]
    assert table[:2] == [["", "One setting", "Mixed"], ["Participants", "246", "246"]]


def test_preset_adds_robust_settings_only_with_checkpoint(sign_in_researcher):
    study = make_study(setting_count=0, opened=False)
    client = sign_in_researcher("owner", study)
    url = build_url(study, "settings/paper/")
    response = client.post(url, {"robust_model": "resnet50.tv_in1k"}, follow=True)
    assert "25 of the paper" in response.text
    assert study.settings.count() == 16
    for path in ("/mistyped.pt", "/robust.pt"):
        client.post(url, {"robust_model": "resnet50.tv_in1k", "robust_checkpoint": path})
    assert study.settings.count() == 41
    assert study.settings.get(label="SM50 robust").spec.checkpoint == "/robust.pt"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"defence": ["jpeg"], "transfer": "vgg16.tv_in1k; densenet121"}, "12 evaluations to go"),
        ({"transfer": "<b>"}, "&#x27;&lt;b&gt;&#x27;"),
        ({"defence": ["hu"]}, "needs 20 real photos"),
    ],
)
def test_defences_page_queues_evaluations_or_shows_error(sign_in_researcher, values, expected):
    study = make_study(photo_count=4)
    client = sign_in_researcher("owner", study)
    assert expected in client.post(build_url(study, "defences/"), values, follow=True).text


def test_upload_form_has_upload_limit_of_server(admin_client, settings):
    settings.MAX_UPLOAD_BYTES = 123_456_789
    response = admin_client.get(build_url(make_study(opened=False)))
    assert 'data-max-bytes="123456789"' in response.text


@pytest.mark.parametrize("route", ["pairs/", "pairs/{}/"])
@pytest.mark.parametrize(("extra_metrics", "expected"), [({"psnr": 31.26}, "31.3"), ({}, "–")])
def test_pair_pages_show_every_registered_metric(
    admin_client, monkeypatch, route, extra_metrics, expected
):
    monkeypatch.setitem(METRICS, "psnr", Metric("psnr", "PSNR", "", ".1f", lambda *images: 0))
    study = make_study()
    Pair.objects.update(extra_metrics=extra_metrics)
    response = admin_client.get(build_url(study, route.format(Pair.objects.first().pk)))
    metrics = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", response.text))
    assert {"SSIM": "0.990", "ℓ2": "2,000", "ℓ∞": "10", "PSNR": expected}.items() <= metrics.items()
