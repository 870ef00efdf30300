"""Request size limits, the reverse proxy's headers, and the rate limit on enrolment."""

from collections.abc import Callable
from ipaddress import ip_address

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import salted_hmac

from study.storage import retries

ENROLMENT_WINDOW_SECONDS = 600
Handler = Callable[[HttpRequest], HttpResponse]


def mark_proxied_requests_secure(get_response: Handler) -> Handler:
    """Mark requests as secure if WHICHREAL_URL is https, since a proxy then terminates TLS."""

    def handle_request(request: HttpRequest) -> HttpResponse:
        if settings.BEHIND_HTTPS:
            request.META["wsgi.url_scheme"] = "https"
        return get_response(request)

    return handle_request


class RequestLimitMiddleware:
    """Responds with 413 to a body that is too large, and with 503 to a transient error."""

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        # Django would spool any upload to disk before it checks who sent it.
        content_length = int(request.META.get("CONTENT_LENGTH") or 0)
        if content_length > settings.MAX_ANONYMOUS_BYTES and (
            content_length > settings.MAX_UPLOAD_BYTES or not request.user.is_staff
        ):
            limit = f"{settings.MAX_UPLOAD_BYTES / 10**9:g} GB"
            message = f"Uploads need a signed-in researcher, and may have up to {limit}."
            return HttpResponse(message, "text/plain", status=413)
        return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not retries.is_transient_error(error):
            return None
        retries.handle_transient_error(error)
        message = "The database or the storage is down or full. Try again shortly."
        return HttpResponse(message, "text/plain", status=503)


def get_client_ip_address(request: HttpRequest) -> str | None:
    """Return None for a loopback client, and behind a proxy that sets no X-Forwarded-For."""
    try:
        client_ip = ip_address(request.META.get("REMOTE_ADDR", ""))
        if settings.BEHIND_HTTPS or client_ip.is_loopback:
            # The proxy appends the last entry. The client may have forged the others.
            forwarded_ips = request.headers.get("X-Forwarded-For", "").split(",")
            client_ip = ip_address(forwarded_ips[-1].strip())
    except ValueError:
        return None
    return None if client_ip.is_loopback else str(client_ip)


def admit_enrolment(request: HttpRequest) -> bool:
    """Count an enrolment, and return whether the client's IP address is within ENROLMENT_LIMIT.

    The counts are in this process's memory, so that no IP address is ever stored.
    """
    client_ip = get_client_ip_address(request)
    if not client_ip:
        return True
    key = salted_hmac("enrolments", client_ip).hexdigest()
    cache.add(key, 0, ENROLMENT_WINDOW_SECONDS)
    return bool(cache.incr(key) <= settings.ENROLMENT_LIMIT)
