import pytest
from django.contrib.auth.models import User
from django.test import Client


@pytest.fixture
def sign_in_researcher(db):
    """Return a function that makes a client for a new staff user with access to `studies`."""

    def sign_in(username, *studies):
        client = Client()
        client.user = User.objects.create_user(username, is_staff=True)
        client.user.studies.set(studies)
        client.force_login(client.user)
        return client

    return sign_in
