import secrets

import pytest
from django.contrib.auth.models import User
from django.core.cache import cache

from study.models import Participant
from tests.factories import make_study

pytestmark = pytest.mark.django_db
SHARED_IP = "198.51.100.7"
OTHER_IP = "203.0.113.9"


def build_proxy_headers(ip_address):
    return {"headers": {"X-Forwarded-For": ip_address}}


def test_failed_logins_lock_one_username_at_one_ip_address(client):
    for name in ("ann", "bob"):
        User.objects.create_user(name, password="right", is_staff=True)

    def sign_in(name, password, ip_address):
        form = {"username": name, "password": password}
        return client.post("/admin/login/", form, **build_proxy_headers(ip_address)).status_code

    statuses = [sign_in("ann", "wrong", f"192.0.2.{index}, {SHARED_IP}") for index in range(10)]
    assert statuses == [200] * 9 + [429]
    assert sign_in("ann", "right", SHARED_IP) == 429
    assert sign_in("bob", "right", SHARED_IP) == sign_in("ann", "right", OTHER_IP) == 302


def test_enrolment_is_rate_limited_by_ip_address(client, settings):
    assert settings.ENROLMENT_LIMIT >= 500
    settings.ENROLMENT_LIMIT = 3
    make_study()
    cache.clear()

    def post_enrolment(key=None, consent=True, **source):
        message = {"key": key or secrets.token_hex(16), "consent": consent}
        return client.post("/s/pilot/enter", message, "application/json", **source)

    first = post_enrolment("k" * 16, **build_proxy_headers(SHARED_IP)).json()
    assert [post_enrolment(**build_proxy_headers(SHARED_IP)).status_code for _ in range(3)] == [
        200,
        200,
        429,
    ]
    assert post_enrolment("k" * 16, consent=False, **build_proxy_headers(SHARED_IP)).json() == first
    assert post_enrolment(**build_proxy_headers(OTHER_IP)).status_code == 200
    assert post_enrolment(REMOTE_ADDR=SHARED_IP, **build_proxy_headers(OTHER_IP)).status_code == 429
    # Without X-Forwarded-For, all clients would share the proxy's IP address.
    settings.BEHIND_HTTPS = True
    assert [post_enrolment(REMOTE_ADDR="10.0.0.2").status_code for _ in range(4)] == [200] * 4
    assert Participant.objects.count() == 8


def test_large_body_from_anonymous_user_is_rejected(client):
    assert client.post("/admin/login/", {"username": "x" * 2**21}).status_code == 413


def test_body_over_the_upload_limit_is_rejected_from_a_researcher(admin_client, settings):
    form = {"username": "x" * 2**21}
    assert admin_client.post("/admin/login/", form).status_code == 200
    settings.MAX_UPLOAD_BYTES = 2**21
    assert admin_client.post("/admin/login/", form).status_code == 413


@pytest.mark.slow
def test_https_url_passes_the_deployment_check_and_sets_hsts(installation):
    installation.env["WHICHREAL_URL"] = "https://study.example.org"
    del installation.env["DJANGO_ALLOW_ASYNC_UNSAFE"]
    installation.run_command("check", "--deploy", "--fail-level", "WARNING")
    script = """
import logging
from django.test import Client
logging.disable()
response = Client(headers={"host": "study.example.org"}).get("/static/study/icon.svg")
assert (response.status_code, response["Strict-Transport-Security"]) == (200, "max-age=31536000")
assert Client(headers={"host": "other.example.org"}).get("/healthz").status_code == 400
"""
    installation.run_command("shell", "-c", script)
