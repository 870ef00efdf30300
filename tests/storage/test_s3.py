"""How S3's error responses are classified, against a stub server on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from study.errors import StudyError
from study.storage.s3 import S3Store


class StubHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.server.header_names = [name.lower() for name in self.headers]
        self.rfile.read(int(self.headers["Content-Length"]))
        status, code = self.server.response
        body = f"<Error><Code>{code}</Code></Error>".encode() if code else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), StubHandler) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tests")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "only-on-loopback")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "code", "expected_error"),
    [
        (429, "TooManyRequests", ConnectionError),
        (400, "RequestTimeout", ConnectionError),
        (503, "SlowDown", ConnectionError),
        (501, "NotImplemented", StudyError),
        (403, "AccessDenied", StudyError),
    ],
)
def test_only_transient_responses_raise_connection_error(
    server, monkeypatch, status, code, expected_error
):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # boto3's backoff between attempts.
    server.response = status, code
    with pytest.raises(expected_error, match=code):
        S3Store("s3://bucket").write("name", b"content")


def test_upload_has_no_optional_checksum_headers(server):
    server.response = 200, ""
    S3Store("s3://bucket").write("name", b"content")
    assert not [name for name in server.header_names if "checksum" in name or "trailer" in name]
