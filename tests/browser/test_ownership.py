"""Who may see a run's code and erase its answers."""

from study.data_collection import lifecycle
from study.models import Participant, Study, Trial
from tests.browser import pages

SONA = {"recruiter": "sona", "completed_url": "https://sona.example/credit?survey_code={id}"}


def finish_study(page, url):
    pages.start_study(page, url)
    pages.choose_side(page)
    pages.wait_for_screen(page, "exit")


def assert_withdrawal_requires_researcher(page):
    page.click("#withdraw-button")
    assert Participant.objects.first().code in page.inner_text("#withdraw")
    assert page.is_hidden("#withdraw [value=withdraw]")


def test_shared_browser_starts_new_run_and_cannot_erase_finished_one(make_study_url, page):
    url = make_study_url(photo_count=1)
    finish_study(page, url)
    code = page.inner_text("#code")
    second = page.context.new_page()
    page.close()
    second.goto(url)
    pages.wait_for_screen(second, "returning")
    assert code not in second.content()
    assert second.is_hidden("#withdraw-button")
    assert "withdrawalSecret" not in second.evaluate("JSON.stringify(localStorage)")

    second.click("text=Yes, that was me")
    assert second.inner_text("#code:visible") == code
    assert_withdrawal_requires_researcher(second)
    second.click("text=Go back")
    second.click("#exit >> text=Start as a new participant")
    pages.confirm_screen(second, "consent")
    pages.confirm_screen(second, "instructions")
    pages.choose_side(second, "right")
    assert second.inner_text("#code:visible") != code
    assert sorted(Trial.objects.values_list("chosen_side", flat=True)) == ["left", "right"]


def test_shared_browser_starts_new_run_beside_unfinished_one(make_study_url, page):
    pages.start_study(page, make_study_url(break_every=1))
    pages.choose_side(page)
    pages.wait_for_screen(page, "pause")
    second = page.context.new_page()
    second.goto(page.url)
    second.click("#resumed >> text=Start as a new participant")
    pages.confirm_screen(second, "consent")
    pages.wait_for_screen(second, "instructions")
    assert sorted(Participant.objects.values_list("trials_done", flat=True)) == [0, 1]


def test_recruiter_id_alone_cannot_withdraw_run(make_study_url, make_page):
    url = (
        make_study_url(photo_count=1, recruiter="prolific", completed_code="C0DE")
        + "?PROLIFIC_PID=ann"
    )
    finish_study(make_page(), url)
    lifecycle.close_study(Study.objects.get())
    other_browser = make_page()
    other_browser.goto(url)
    assert_withdrawal_requires_researcher(other_browser)


def test_withdrawal_after_finishing_keeps_credit_and_clears_storage(make_study_url, page):
    finish_study(page, make_study_url(photo_count=1, **SONA) + "?survey_code=48151623")
    assert page.is_hidden("#code")
    assert "SONA records nothing" in page.inner_text("#exit")
    page.reload()
    page.click("#withdraw-button")
    assert "you keep any payment" in page.inner_text("#withdraw")
    page.click("#withdraw [value=withdraw]")
    for _ in range(2):
        page.wait_for_selector("text=have been erased")
        assert page.get_attribute("#return", "href").endswith("survey_code=48151623")
        assert page.evaluate("[localStorage.length, history.state]") == [0, None]
        page.reload()
    assert not Trial.objects.exists()


def test_declining_stores_nothing_and_shows_return_instruction(make_study_url, page):
    page.goto(make_study_url(recruiter="prolific", completed_code="C0DE") + "?PROLIFIC_PID=ann")
    page.click("text=I do not agree")
    assert "return or cancel the study on Prolific" in page.inner_text("#exit")
    assert page.evaluate("localStorage.length") == 0
