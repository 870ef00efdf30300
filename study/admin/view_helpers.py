"""Access control, error reporting and responses for the views of a study."""

import tempfile
from collections.abc import Callable
from functools import wraps
from typing import IO, Any

from django.conf import settings
from django.contrib import admin, messages
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.middleware.csrf import get_token
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.cache import never_cache

from attacks.errors import UserError
from study.authoring import locking
from study.models import Study

View = Callable[..., HttpResponseBase]


def get_visible_studies(request: HttpRequest) -> QuerySet[Study]:
    if request.user.is_superuser:
        return Study.objects.all()
    return Study.objects.filter(researchers=request.user.pk)


def require_study_access(view: View) -> View:
    """Call `view` with the study of `study_id`, or respond 404 if the user may not see it.

    A UserError from `view` becomes an error message on the study's dashboard.
    """

    @wraps(view)
    def run_view(request: HttpRequest, study_id: int, **arguments: Any) -> HttpResponseBase:
        study = get_object_or_404(get_visible_studies(request), pk=study_id)
        try:
            return view(request, study, **arguments)
        except UserError as error:
            messages.error(request, str(error))
            return redirect_to_dashboard(study)

    return admin.site.admin_view(run_view)


@never_cache
def check_session(request: HttpRequest) -> JsonResponse:
    """Return the CSRF token, or 401 after a sign-out. Pages call this before they submit a form."""
    if not admin.site.has_permission(request):
        return JsonResponse({}, status=401)
    return JsonResponse({"csrf_token": get_token(request)})


def lock_on_post(view: View) -> View:
    """Run a POST on the study's current row, under its lock, so that no other edit interleaves.

    An upload would hold the lock too long, so its import takes it after reading the files.
    """

    @wraps(view)
    def run_locked(request: HttpRequest, study: Study, **arguments: Any) -> HttpResponseBase:
        if request.method != "POST" or request.FILES:
            return view(request, study, **arguments)
        with locking.lock_study(study) as current_study:
            return view(request, current_study, **arguments)

    return run_locked


def redirect_to_dashboard(study: Study) -> HttpResponse:
    return redirect("admin:dashboard", study.pk)


def render_admin_page(
    request: HttpRequest, template_name: str, study: Study | None, title: str, /, **context: Any
) -> HttpResponse:
    context |= {"study": study, "title": title, "max_upload_bytes": settings.MAX_UPLOAD_BYTES}
    if "X-Auto-Refresh" in request.headers:
        # Rendering would consume the messages that are queued for another tab.
        context["messages"] = []
    context = admin.site.each_context(request) | context
    return render(request, f"admin/study/{template_name}.html", context)


def paginate_rows(request: HttpRequest, rows: QuerySet, page_size: int) -> Page:
    return Paginator(rows, page_size).get_page(request.GET.get("page"))


def build_download_response(file_name: str, content: bytes) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, file_name)}
    return HttpResponse(content, "application/octet-stream", headers=headers)


def build_spooled_response(file_name: str, write: Callable[[IO[bytes]], object]) -> FileResponse:
    """Return as an attachment what `write` writes to a temporary file, which may be gigabytes."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  FileResponse closes it, which deletes it.
    write(file)
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=file_name)


def get_selected_ids(request: HttpRequest, field_name: str) -> list[int]:
    """Return the values of `field_name` that are integers and fit a database id."""
    values = (request.POST or request.GET).getlist(field_name)
    return [int(value) for value in values if value.isdecimal() and len(value) < 18]
