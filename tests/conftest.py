import os
import shutil

import pytest
from hypothesis import settings

from tests.installation import Installation

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


# Every test in these directories starts processes or a browser.
SLOW_DIRECTORIES = ("integration", "browser", "packaging", "compatibility")
DATABASE_DIRECTORIES = ("storage", "jobs", "authoring", "generation", "trials", "data_collection")


def pytest_itemcollected(item):
    if item.path.parent.name in SLOW_DIRECTORIES:
        item.add_marker("slow")
    if item.path.parent.name in DATABASE_DIRECTORIES and not item.get_closest_marker("django_db"):
        item.add_marker("django_db")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Run the longest files first, so that the two test processes finish together."""
    long_directories = (*SLOW_DIRECTORIES, "attacks", "management")
    items.sort(key=lambda item: item.path.parent.name not in long_directories)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI does not allow skipped tests. {report.longrepr[2]}"
    return report


@pytest.fixture
def installation(tmp_path):
    with Installation(tmp_path) as installation:
        yield installation


@pytest.fixture(scope="session")
def chromium_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    for name in names:
        if path := shutil.which(name):
            return path
    pytest.skip("Chromium is not on PATH")


@pytest.fixture(scope="session")
def browser(chromium_path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def make_page(browser):
    """Return a factory of pages in isolated contexts. An uncaught script error fails the test."""
    contexts = []
    errors = []

    def open_page(**options):
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options)
        contexts.append(context)
        context.set_default_timeout(20_000)
        context.on("weberror", lambda event: errors.append(event.error))
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(make_page):
    return make_page()
