"""Forms that were loaded before someone else's change."""

import pytest
from django.contrib.auth.models import User

from study.data_collection import lifecycle
from study.generation.pairs import queue_missing_pairs
from study.models import Study
from tests.admin.forms import build_url, get_text, load_form, parse_form
from tests.factories import make_study

# Each form's route, and two of its text fields.
FORM_FIELDS = {
    "texts": ("texts/", "left", "right"),
    "options": ("change/", "title", "completed_code"),
    "setting": ("settings/{}/", "label", "checkpoint"),
}


@pytest.fixture
def study(db):
    return make_study(opened=False)


@pytest.fixture
def clients(sign_in_researcher, study):
    return sign_in_researcher("ann", study), sign_in_researcher("ben", study)


@pytest.fixture(params=FORM_FIELDS)
def form_fields(request, study):
    route, *names = FORM_FIELDS[request.param]
    study.settings.get().pairs.all().delete()
    return build_url(study, route.format(study.settings.get().pk)), *names


def count_success_messages(response):
    return sum(message.level_tag == "success" for message in response.context["messages"])


def test_edits_of_different_fields_are_merged(clients, form_fields):
    url, first_name, second_name = form_fields
    submit_first, submit_second = (load_form(client, url) for client in clients)
    submit_first(**{first_name: "Ann"})
    response = submit_second(**{second_name: "Ben"})
    saved_values = parse_form(clients[0].get(url))
    assert (saved_values[first_name], saved_values[second_name]) == ("Ann", "Ben")
    assert count_success_messages(response) == 1
    assert f"were kept: {first_name.capitalize()}." in get_text(response)


def test_conflict_keeps_submitted_values_and_second_save_overwrites(clients, form_fields):
    url, name, other_name = form_fields
    submit_first, submit_second = (load_form(client, url) for client in clients)
    submit_first(**{name: "Ann"})
    response = submit_second(**{name: "Ben", other_name: "other"})
    assert "changed this to “Ann”" in get_text(response)
    assert parse_form(clients[0].get(url))[name] == "Ann"
    clients[1].post(url, parse_form(response))
    saved_values = parse_form(clients[0].get(url))
    assert (saved_values[name], saved_values[other_name]) == ("Ben", "other")


def test_repeated_submission_is_no_conflict(clients, form_fields):
    url, name, _ = form_fields
    submit = load_form(clients[0], url)
    submit(**{name: "Ann"})
    assert count_success_messages(submit(**{name: "Ann"})) == 1


def test_stale_options_do_not_restore_removed_researcher(sign_in_researcher, study, clients):
    removed_client = sign_in_researcher("cem", study)
    added_client = sign_in_researcher("dan")
    url = build_url(study, "change/")
    submit_first, submit_second = (load_form(client, url) for client in clients)
    user_ids = [client.user.pk for client in clients]
    submit_first(researchers=user_ids, early_answers="on")
    submit_second(researchers=[*user_ids, removed_client.user.pk, added_client.user.pk])
    assert {user.username for user in study.researchers.all()} == {"ann", "ben", "dan"}
    assert Study.objects.get().early_answers


def test_stale_account_form_does_not_restore_staff_status(admin_client, clients):
    user = clients[0].user
    submit = load_form(admin_client, f"/admin/auth/user/{user.pk}/change/")
    User.objects.filter(pk=user.pk).update(is_staff=False)
    submit(first_name="Ann")
    user.refresh_from_db()
    assert (user.first_name, user.is_staff) == ("Ann", False)


@pytest.mark.parametrize(("route", "name"), [("change/", "exposure_ms"), ("texts/", "consent")])
def test_edit_is_refused_and_shown_if_study_opened_meanwhile(study, clients, route, name):
    url = build_url(study, route)
    submit = load_form(clients[0], url)
    lifecycle.open_study(study)
    response = submit(**{name: "300"})
    assert "Nothing was saved" in get_text(response)
    assert parse_form(response, include_disabled=True)[name] == "300"
    assert parse_form(clients[0].get(url), include_disabled=True)[name] != "300"


def test_title_is_saved_if_study_opened_meanwhile(study, clients):
    submit = load_form(clients[0], build_url(study, "change/"))
    lifecycle.open_study(study)
    submit(title="New")
    assert Study.objects.values_list("title", "state").get() == ("New", "open")


def test_parameter_edit_is_refused_if_pairs_were_queued_meanwhile(study, clients):
    setting = study.settings.get()
    setting.pairs.all().delete()
    submit = load_form(clients[0], build_url(study, f"settings/{setting.pk}/"))
    queue_missing_pairs(study)
    response = submit(strength="8")
    assert "fixes the parameters" in get_text(response)
    assert parse_form(response, include_disabled=True)["strength"] == "8"


def test_setting_deleted_meanwhile_can_be_saved_as_new(study, clients):
    setting = study.settings.get()
    setting.pairs.all().delete()
    submit = load_form(clients[0], build_url(study, f"settings/{setting.pk}/"))
    setting.delete()
    response = submit(label="Mine")
    assert "has been deleted" in get_text(response)
    clients[0].post(build_url(study, "settings/new/BIM/"), parse_form(response))
    assert study.settings.values_list("label", "name").get() == ("Mine", "BIM1")


def test_auto_refresh_leaves_messages_for_their_page(study, clients):
    url = build_url(study)
    clients[0].post(build_url(study, "settings/"), {"names": "BIM8"})
    clients[0].get(url, headers={"X-Auto-Refresh": "1"})
    assert "Added BIM8." in get_text(clients[0].get(url))
