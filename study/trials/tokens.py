"""Signed tokens, instead of cookies, which iframes and privacy settings block."""

from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from django.core import signing

from study.models import Participant, Study
from study.trials.errors import AccessDeniedError

ACCESS_TOKEN_LIFETIME = timedelta(days=1)


def sign_participant_token(participant: Participant) -> str:
    return signing.Signer(salt="participant").sign(f"{participant.pk}-{participant.code}")


class TokenClaims(NamedTuple):
    """A token's signed values and the request's `slug`. Queries must match all three."""

    participant_id: int
    code: str
    slug: str


@lru_cache(maxsize=4096)
def verify_participant_token(token: str, slug: str) -> TokenClaims:
    try:
        participant_id, code = signing.Signer(salt="participant").unsign(token).split("-")
    except signing.BadSignature:
        raise AccessDeniedError from None
    return TokenClaims(int(participant_id), code, slug)


def sign_access_token(study: Study, kind: Participant.Kind) -> str:
    """Return a token that enrols a participant of `kind`, whatever the study's state and quota."""
    return signing.TimestampSigner(salt=f"pass to {study.pk}").sign(kind)


def verify_access_token(study: Study, token: str) -> str:
    """Return the participant kind that `token` grants: REAL if it is empty."""
    if not token:
        return Participant.Kind.REAL
    signer = signing.TimestampSigner(salt=f"pass to {study.pk}")
    try:
        return signer.unsign(token, ACCESS_TOKEN_LIFETIME)
    except signing.BadSignature:
        raise AccessDeniedError from None
