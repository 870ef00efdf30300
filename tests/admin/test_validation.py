"""The input that the admin's forms reject, and their error messages."""

import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from attacks.images import encode_png
from study.analysis import planning
from study.authoring import photos, texts
from study.data_collection import lifecycle
from study.errors import StudyError
from study.generation.pairs import queue_missing_pairs
from study.models import Job, Study
from study.reports.planner import PlanForm
from tests.admin.forms import build_url, get_text, load_form, parse_form
from tests.factories import make_study
from tests.photos import make_photo

PROLIFIC = {"recruiter": "prolific", "completed_code": "OLD"}
PROLIFIC_URL = "https://app.prolific.com/submissions/complete?cc=OLD"
SONA = {"recruiter": "sona", "completed_url": "https://sona.example/?survey_code={id}"}


@pytest.mark.parametrize(
    ("options", "changes", "expected"),
    [
        (PROLIFIC, {"completed_code": " "}, "not emptied"),
        (PROLIFIC, {"completed_code": PROLIFIC_URL}, "only Prolific's code"),
        (PROLIFIC | {"completed_url": PROLIFIC_URL}, {"completed_code": "NEW"}, "OLD, not NEW"),
        ({"completed_code": "OLD"}, {"completed_code": ""}, "not emptied"),
        (SONA, {"completed_url": ""}, "not emptied"),
        (SONA, {"completed_url": "https://sona.example/"}, "survey_code={id}"),
        (SONA, {"completed_url": "sona?survey_code={id}"}, "valid URL"),
    ],
)
def test_opened_study_rejects_unusable_completion(admin_client, options, changes, expected):
    study = make_study(**options)
    response = load_form(admin_client, build_url(study, "change/"))(**changes)
    assert expected in get_text(response)
    assert Study.objects.values(*options).get() == options


def test_opened_study_accepts_new_completion_code(admin_client):
    study = make_study(**PROLIFIC)
    load_form(admin_client, build_url(study, "change/"))(completed_code="NEW")
    assert Study.objects.get().completed_code == "NEW"


def test_clone_has_no_title_codes_or_urls_of_source_study(admin_client):
    exit_options = {
        name: "https://old.example/" for name in Study.UNFROZEN_OPTIONS if name != "title"
    }
    study = make_study(recruiter="prolific", **exit_options)
    admin_client.post(build_url(study, "do/clone/"))
    clone = Study.objects.get(slug="pilot-2")
    assert {getattr(clone, name) for name in exit_options} == {""}
    assert any("title" in warning for warning in lifecycle.validate_study(clone).warnings)
    with pytest.raises(StudyError, match="completed_code"):
        lifecycle.open_study(clone)


@pytest.mark.parametrize(
    ("key", "text"), [("agree", ""), ("continue", " &nbsp;\u200b"), ("full", "##"), ("give_up", "")]
)
def test_required_text_cannot_be_empty(admin_client, key, text):
    study = make_study(opened=False)
    response = load_form(admin_client, build_url(study, "texts/"))(**{key: text, "left": "Links"})
    assert "cannot be empty" in get_text(response)
    assert parse_form(response)["left"] == "Links"
    assert Study.objects.get().texts == {}


def test_optional_text_can_be_empty(admin_client):
    study = make_study(opened=False)
    response = load_form(admin_client, build_url(study, "texts/"))(watch="")
    assert "Saved the texts" in get_text(response)
    assert Study.objects.get().texts == {"watch": ""}


def test_texts_form_shows_what_variants_inherit(admin_client):
    study = make_study(opened=False)
    url = build_url(study, "texts/")
    for text in ("Zu klein", "Geht nicht"):
        load_form(admin_client, url)(cannot_continue=text)
        assert parse_form(admin_client.get(url))["give_up"] == text
    load_form(admin_client, url)(give_up=texts.DEFAULTS["give_up"])
    load_form(admin_client, url)(left="Links")
    assert texts.build_texts(Study.objects.get(), 1, 1)["give_up"] == texts.DEFAULTS["give_up"]


@pytest.mark.parametrize(
    ("route", "name"), [("settings/new/BIM/", "model"), ("settings/paper/", "robust_model")]
)
def test_model_name_with_space_gets_readable_error_and_stays_in_field(admin_client, route, name):
    study = make_study(setting_count=0, opened=False)
    submit = load_form(admin_client, build_url(study, route))
    response = submit(**{name: "resnet 50"}, robust_checkpoint="/robust.pt")
    assert "only letters" in get_text(response)
    assert "^[" not in get_text(response)
    assert parse_form(response)[name] == "resnet 50"


def test_mistyped_setting_names_stay_in_field(admin_client):
    study = make_study(setting_count=0, opened=False)
    response = admin_client.post(build_url(study, "settings/"), {"names": "BIM4, X2"}, follow=True)
    assert parse_form(response)["names"] == "BIM4, X2"


def test_message_keeps_letter_case_of_file_name(admin_client):
    study = make_study(opened=False)
    file = SimpleUploadedFile("labels.csv", b"image,label\nphoto000,7\n")
    response = admin_client.post(build_url(study, "photos/labels/"), {"labels": file}, follow=True)
    assert "labels.csv changes" in get_text(response)


@pytest.mark.parametrize("changed_input", ["parameters", "labels", "photo"])
def test_job_error_disappears_when_its_input_changes(admin_client, changed_input):
    study = make_study(photo_count=3, opened=False, with_pairs=False)
    queue_missing_pairs(study)
    Job.objects.update(state="failed", error="The job's error.")
    submit = load_form(admin_client, build_url(study, f"settings/{study.settings.get().pk}/"))
    assert "The job's error." in get_text(submit(label="Renamed"))
    if changed_input == "parameters":
        submit(model="resnet18.tv_in1k")
    elif changed_input == "labels":
        photos.import_labels(study, io.BytesIO(b"image,label\nphoto000,7\n"), "labels.csv")
    else:
        photos.delete_photos(study, [study.photos.first().pk])
    assert "The job's error." not in get_text(admin_client.get(build_url(study)))


def test_more_test_drives_than_photos_is_named_as_cause(admin_client):
    study = make_study(photo_count=4, opened=False)
    admin_client.post(build_url(study, "do/rehearse/"), {"participants": 3})
    text = get_text(load_form(admin_client, build_url(study, "change/"))(test_drives=5))
    assert "Set aside: 4 for test drives" in text
    assert "has 4 photo(s), but needs at least 6 with test_drives = 5," in text
    assert "rehearsal's report" not in text
    figure_url = build_url(study, "report/figure/tradeoff.svg?simulated")
    assert admin_client.get(figure_url).status_code == 404
    response = admin_client.post(build_url(study, "do/rehearse/"), {"participants": 3}, follow=True)
    (message,) = response.context["messages"]
    assert "lower test_drives" in str(message)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"photos": 10, "precision": 2}, "needs more photos"),
        ({"photos": 100, "precision": 6}, "over 2, the planner's limit"),
    ],
)
def test_planner_distinguishes_its_limit_from_photo_shortage(monkeypatch, changes, expected):
    monkeypatch.setattr(planning, "MAX_JUDGEMENTS_PER_SETTING", 2 * changes["photos"])
    defaults = {name: field.initial for name, field in PlanForm.base_fields.items()}
    table = PlanForm(
        defaults | {"ratings_per_pair": 1, "setting_count": 300} | changes
    ).build_table()
    assert table[6][1:] == [expected, expected]


@pytest.mark.parametrize(
    ("route", "data", "expected"),
    [("defences/", {"cancel": ""}, Job.Kind.GENERATE), ("do/cancel/", {}, Job.Kind.EVALUATE)],
)
def test_cancel_affects_only_jobs_of_its_page(admin_client, route, data, expected):
    study = make_study(photo_count=4, setting_count=2, opened=False)
    study.settings.last().pairs.all().delete()
    queue_missing_pairs(study)
    admin_client.post(build_url(study, "defences/"), {"defence": "jpeg"})
    admin_client.post(build_url(study, route), data)
    assert Job.objects.filter(state="queued").get().kind == expected


def test_defences_form_queues_only_available_defences(admin_client):
    url = build_url(make_study(photo_count=12), "defences/")
    assert parse_form(admin_client.get(url))["defence"] == ["jpeg"]
    response = load_form(admin_client, url)(defence=["jpeg", "hu"], transfer="vgg16")
    assert set(Job.objects.values_list("defence", flat=True)) == {"jpeg", "transfer:vgg16"}
    assert "Hu et al. was not queued: it needs 20" in get_text(response)


def test_defences_form_keeps_its_values_after_error(admin_client):
    url = build_url(make_study(), "defences/")
    values = parse_form(load_form(admin_client, url)(defence=["hu"], transfer="vgg16, a/b"))
    assert (values["defence"], values["transfer"]) == (["hu"], "vgg16, a/b")


@pytest.mark.parametrize(("data", "expected"), [({"calibration": "on"}, 1), ({}, 0)])
def test_open_study_accepts_only_calibration_photos(admin_client, data, expected):
    study = make_study()
    file = SimpleUploadedFile("new.png", encode_png(make_photo(99).pixels))
    data = data | {"files": file, "paths": '["new.png"]', "first": 0}
    list(admin_client.post(build_url(study, "photos/upload/"), data).streaming_content)
    assert (study.photos.count(), study.calibration_photos.count()) == (8, expected)
