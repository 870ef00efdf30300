"""Files in S3-compatible storage. boto3 reads its endpoint and keys from the AWS_ variables."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from urllib.parse import urlsplit

import boto3
from botocore import exceptions
from botocore.config import Config

from study.errors import StudyError

# Short timeouts: callers retry during an outage themselves, and a page must not hang.
CLIENT_CONFIG = Config(
    connect_timeout=3,
    read_timeout=15,
    retries={"total_max_attempts": 2},
    # Several compatible stores reject the CRC headers and chunked trailers of boto3's default.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
TRANSIENT_CODES = {"RequestTimeout", "SlowDown"}
TRANSIENT_CLIENT_STATUSES = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS}
PERMANENT_SERVER_STATUSES = {HTTPStatus.NOT_IMPLEMENTED, HTTPStatus.HTTP_VERSION_NOT_SUPPORTED}


class S3Store:
    def __init__(self, url: str) -> None:
        url_parts = urlsplit(url)
        if url_parts.scheme != "s3" or not url_parts.netloc:
            raise StudyError(f"STORAGE_URL is '{url}'. Write it like s3://bucket/prefix.")
        self.url = url
        self.bucket = url_parts.netloc
        self.prefix = url_parts.path.strip("/")
        self.client = boto3.session.Session().client("s3", config=CLIENT_CONFIG)

    def write(self, name: str, content: bytes) -> None:
        with self._translate_errors():
            self.client.put_object(Bucket=self.bucket, Key=self._get_key(name), Body=content)

    def read(self, name: str) -> bytes:
        with self._translate_errors():
            response = self.client.get_object(Bucket=self.bucket, Key=self._get_key(name))
            return bytes(response["Body"].read())

    def delete(self, name: str) -> None:
        with self._translate_errors():
            self.client.delete_object(Bucket=self.bucket, Key=self._get_key(name))

    def _get_key(self, name: str) -> str:
        return f"{self.prefix}/{name}".lstrip("/")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except self.client.exceptions.NoSuchKey as error:
            raise FileNotFoundError from error
        except (
            exceptions.ConnectionError,
            exceptions.HTTPClientError,
            exceptions.IncompleteReadError,
        ) as error:
            raise ConnectionError(f"{self.url} cannot be reached: {error}") from error
        except (exceptions.ClientError, exceptions.BotoCoreError) as error:
            if isinstance(error, exceptions.ClientError) and _is_transient(error):
                raise ConnectionError(f"{self.url} is not working: {error}") from error
            raise StudyError(
                f"{self.url} cannot be used ({error}). Check the bucket and the AWS_ variables."
            ) from error


def _is_transient(error: exceptions.ClientError) -> bool:
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return (
        error.response.get("Error", {}).get("Code") in TRANSIENT_CODES
        or status in TRANSIENT_CLIENT_STATUSES
        or (status >= HTTPStatus.INTERNAL_SERVER_ERROR and status not in PERMANENT_SERVER_STATUSES)
    )
