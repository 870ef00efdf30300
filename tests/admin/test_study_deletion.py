from study.data_collection import lifecycle
from study.models import Study, Trial
from tests.admin.forms import build_url
from tests.factories import enrol_participant, make_study, submit_answers


def test_closed_study_with_answers_is_deleted_only_with_its_slug(sign_in_researcher):
    study = make_study()
    submit_answers(enrol_participant(study))
    client = sign_in_researcher("ann", study)
    url = build_url(study, "delete/")
    assert client.post(url, {"post": "yes", "slug": "pilot"}).status_code == 403

    lifecycle.close_study(study)
    assert "8 answers from 1 participant" in client.get(url).text
    for values in ({"post": "yes"}, {"post": "yes", "slug": "other"}):
        assert "Nothing was deleted" in client.post(url, values, follow=True).text
    assert Trial.objects.count() == 8

    client.post(url, {"post": "yes", "slug": "pilot"})
    assert not Study.objects.exists()
    assert not Trial.objects.exists()
