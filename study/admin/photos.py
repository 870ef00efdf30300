"""Listing, uploading and downloading a study's photos and labels."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import PurePosixPath

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.files.uploadedfile import UploadedFile
from django.http import FileResponse, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from study.admin import view_helpers
from study.authoring import photos
from study.errors import StudyError
from study.inputs import photos as photo_files
from study.models import Study


def list_photos(request: HttpRequest, study: Study) -> HttpResponse:
    if request.method == "POST":
        deleted_count = photos.delete_photos(study, view_helpers.get_selected_ids(request, "photo"))
        messages.success(request, f"Deleted {deleted_count} photo(s).")
        return redirect(request.get_full_path())
    test_drive_ids, catch_ids = photos.get_reserved_photo_ids(study)
    page = view_helpers.paginate_rows(request, study.photos.order_by("name"), 60)
    context = {"page": page, "test_drive_ids": test_drive_ids, "catch_ids": catch_ids}
    return view_helpers.render_admin_page(request, "photos", study, "Photos", **context)


def download_photos(request: HttpRequest, study: Study) -> FileResponse:
    write_archive = partial(photos.write_photo_archive, study)
    return view_helpers.build_spooled_response(f"{study.slug}-photos.zip", write_archive)


@require_POST
def upload_photos(request: HttpRequest, study: Study) -> StreamingHttpResponse:
    """Import a ZIP archive or a batch of files. Stream the progress and result as JSON lines.

    The POST's `paths` lists the files of all batches, because they determine each other's photo
    names. `first` is the index in `paths` of this batch's first file.
    """
    try:
        paths = [photo_files.sanitise_path(path) for path in json.loads(request.POST["paths"])]
        first_index = int(request.POST["first"])
    except (KeyError, TypeError, ValueError):
        raise BadRequest("paths must be a JSON list of strings, and first an integer.") from None
    files = request.FILES.getlist("files")
    for_calibration = "calibration" in request.POST

    def stream_lines() -> Iterator[str]:
        result = photos.ImportResult()
        try:
            sources, names = _list_sources(files, paths, first_index, result.warnings)
            for fraction in photos.import_photos(study, sources, result, names, for_calibration):
                yield json.dumps({"progress_fraction": fraction}) + "\n"
        except StudyError as error:
            result.errors.append(str(error))
        yield json.dumps({"progress_fraction": 1, **asdict(result)}) + "\n"

    return StreamingHttpResponse(stream_lines(), content_type="application/x-ndjson")


def _list_sources(
    files: list[UploadedFile], paths: list[PurePosixPath], first_index: int, warnings: list[str]
) -> tuple[list[photo_files.SourceFile], list[str]]:
    """Return the photos among `files`, and their names unless `files` is one archive."""
    if len(files) == 1 and str(files[0].name).lower().endswith(".zip"):
        return photo_files.list_archive_files(files[0], str(files[0].name), warnings), []
    warnings += photo_files.check_paths(paths, "The selection")
    photo_paths = {index: path for index, path in enumerate(paths) if photo_files.is_photo(path)}
    names = dict(zip(photo_paths, photo_files.build_photo_names(photo_paths.values()), strict=True))
    batch = {index: file for index, file in enumerate(files, start=first_index) if index in names}
    sources = [
        photo_files.SourceFile(paths[index], file.size or 0, file.read)
        for index, file in batch.items()
    ]
    return sources, [names[index] for index in batch]


@require_POST
def upload_labels(request: HttpRequest, study: Study) -> HttpResponse:
    file = request.FILES.get("labels")
    if not file:
        raise StudyError("Choose a label file first.")
    result = photos.import_labels(study, file, str(file.name))
    messages.success(request, f"Read the labels of {result.added_count} photos.")
    for warning in result.warnings:
        messages.warning(request, warning)
    return view_helpers.redirect_to_dashboard(study)
