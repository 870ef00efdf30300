"""The report page, its downloads and the planner. `study.admin.urls` imports this lazily."""

from collections.abc import Callable
from functools import partial

from csp.decorators import csp_update
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.urls import reverse

from study.admin import view_helpers
from study.errors import StudyError
from study.models import Study
from study.reports import bundle, exports
from study.reports.formats import figures, html_report
from study.reports.planner import PlanForm
from study.reports.study_report import load_report

# The report and its figures are also standalone files, so their styles are inline.
allow_inline_styles: Callable[..., Callable] = csp_update({"style-src": ["'unsafe-inline'"]})


def _build_file_name(request: HttpRequest, study: Study, name: str) -> str:
    suffix = "-simulated" if "simulated" in request.GET else ""
    return f"{study.slug}{suffix}-{name.removeprefix('figures/')}"


@allow_inline_styles
def show_report(request: HttpRequest, study: Study) -> HttpResponse:
    def build_url(url_name: str, *arguments: str) -> str:
        query = "?simulated" if "simulated" in request.GET else ""
        return reverse(f"admin:{url_name}", args=[study.pk, *arguments]) + query

    report = load_report(study, "simulated" in request.GET)
    links = {"← Back to the study": reverse("admin:dashboard", args=[study.pk])}
    for name in html_report.list_file_names(report):
        links[name.removeprefix("figures/")] = build_url("export", name)
    links["bundle.zip"] = build_url("bundle")
    get_figure_url = partial(build_url, "figure")
    get_image_url = partial(build_url, "image")
    return HttpResponse(html_report.render_html(report, get_figure_url, get_image_url, links))


@allow_inline_styles
def serve_figure(request: HttpRequest, study: Study, name: str) -> HttpResponse:
    report = load_report(study, "simulated" in request.GET)
    if name not in html_report.list_figure_names(report):
        raise Http404
    return HttpResponse(figures.render_figure(report, name, ["svg"])["svg"], "image/svg+xml")


def download_export(request: HttpRequest, study: Study, name: str) -> HttpResponse:
    renderers = exports.get_file_renderers(load_report(study, "simulated" in request.GET))
    if name not in renderers:
        raise Http404
    file_name = _build_file_name(request, study, name)
    return view_helpers.build_download_response(file_name, renderers[name]())


def download_bundle(request: HttpRequest, study: Study) -> FileResponse:
    write = partial(bundle.write_bundle, study, "simulated" in request.GET)
    return view_helpers.build_spooled_response(
        _build_file_name(request, study, "bundle.zip"), write
    )


def show_planner(request: HttpRequest) -> HttpResponse:
    defaults = {name: field.initial for name, field in PlanForm.base_fields.items()}
    form = PlanForm(defaults | request.GET.dict())
    table = None
    if form.is_valid():
        try:
            table = form.build_table()
        except StudyError as error:
            form.add_error(None, str(error))
    return view_helpers.render_admin_page(
        request, "planner", None, "Planner", form=form, table=table
    )
