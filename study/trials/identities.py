"""Hashing and encrypting participants' ids with the installation's secret key."""

import base64
import hashlib
from collections.abc import Mapping

from cryptography.fernet import Fernet, InvalidToken
from django.db.models.functions import Length
from django.utils.crypto import salted_hmac

from study.models import Participant
from study.storage import erasure
from study.storage.transactions import open_write_transaction
from study.trials import links

# Keyed hashes are in base64, and so shorter than this.
UNKEYED_HASH_LENGTH = 64


def hash_recruiter_id(recruiter_id: str, parameters: Mapping[str, str]) -> str:
    return _apply_key(_hash_id_without_key(recruiter_id, parameters))


def hash_browser_key(key: str) -> str:
    return _apply_key(hash_text(f"key {key}"))


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def encrypt_id(recruiter_id: str) -> str:
    return _build_cipher().encrypt(recruiter_id.encode()).decode()


def decrypt_id(encrypted_id: str) -> str:
    """Return the id, or "" if `encrypted_id` is empty or the secret key has been replaced."""
    try:
        return _build_cipher().decrypt(encrypted_id).decode()
    except InvalidToken:
        return ""


def migrate_unkeyed_hashes() -> None:
    """Replace the plain SHA-256 identities of releases up to 0.2.0 with keyed ones.

    This is not a Django migration, because a worker on another machine may run those, and it does
    not have the web server's secret key.
    """
    unkeyed = Participant.objects.alias(length=Length("identity")).filter(
        length=UNKEYED_HASH_LENGTH
    )
    if not unkeyed.exists():
        return
    with open_write_transaction():
        fields = ("identity", "recruiter_id", "recruiter_parameters")
        participants = list(unkeyed.select_for_update(no_key=True).only(*fields))
        for participant in participants:
            digest = participant.identity
            if participant.recruiter_id:
                # The stored hash ignored the case of every id.
                digest = _hash_id_without_key(
                    participant.recruiter_id, participant.recruiter_parameters
                )
            participant.identity = _apply_key(digest)
        Participant.objects.bulk_update(participants, ["identity"], batch_size=200)
        erasure.purge_after_commit()


def _hash_id_without_key(recruiter_id: str, parameters: Mapping[str, str]) -> str:
    # A service issues its ids in one case. A researcher's ids may differ by case alone.
    is_case_sensitive = links.ID_PARAMETER in parameters
    return hash_text(f"id {recruiter_id if is_case_sensitive else recruiter_id.casefold()}")


def _apply_key(digest: str) -> str:
    keyed = salted_hmac("identity", digest, algorithm="sha256")
    return base64.urlsafe_b64encode(keyed.digest()).decode()


def _build_cipher() -> Fernet:
    key = salted_hmac("payment", "recruiter id", algorithm="sha256")
    return Fernet(base64.urlsafe_b64encode(key.digest()))
