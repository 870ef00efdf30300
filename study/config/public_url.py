from urllib.parse import urlsplit

from study.errors import StudyError

DEFAULT_PORTS = {"http": 80, "https": 443}


def parse_public_url(value: str) -> str:
    """Return the value of WHICHREAL_URL as browsers send it in `Origin`, or "" if it is empty."""
    if not value.strip():
        return ""
    try:
        url = urlsplit(value.strip())
        port = url.port
        host = (url.hostname or "").encode("idna").decode()
    except ValueError as error:
        raise StudyError(f"WHICHREAL_URL is '{value}', which is not a URL ({error}).") from None
    if url.scheme not in DEFAULT_PORTS or not host:
        raise StudyError(
            f"WHICHREAL_URL is '{value}'. It needs the scheme https:// or http:// and a host, "
            "such as https://study.example.org."
        )
    origin = f"{url.scheme}://[{host}]" if ":" in host else f"{url.scheme}://{host}"
    if port not in (None, DEFAULT_PORTS[url.scheme]):
        origin += f":{port}"
    if url.path.strip("/") or url.query or url.fragment or url.username:
        raise StudyError(
            f"WHICHREAL_URL is '{value}', but whichreal is served only at the root of a host. "
            f"Use {origin}, or give whichreal a subdomain or a port of its own."
        )
    return origin
