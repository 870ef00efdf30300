from typing import Any

from django.contrib import admin
from django.urls import path
from django.utils.module_loading import import_string

from study.admin import attack_settings, dashboard, defences, gallery, participants, photos, texts
from study.admin.view_helpers import View, check_session, require_study_access


def _defer_report_view(name: str) -> View:
    """Return a view that imports `name` on use: scipy and matplotlib slow every process's start."""

    def run_view(*arguments: Any, **options: Any) -> Any:
        return import_string(f"study.admin.reports.{name}")(*arguments, **options)

    return run_view


# The route below a study's URL, its view, and its URL name.
STUDY_ROUTES: list[tuple[str, View, str]] = [
    ("", dashboard.show_dashboard, "dashboard"),
    ("do/<slug:action>/", dashboard.run_action, "action"),
    ("preview/", dashboard.start_preview, "preview"),
    ("texts/", texts.edit_texts, "texts"),
    ("photos/", photos.list_photos, "photos"),
    ("photos/photos.zip", photos.download_photos, "download_photos"),
    ("photos/upload/", photos.upload_photos, "upload"),
    ("photos/labels/", photos.upload_labels, "labels"),
    ("settings/", attack_settings.add_settings_by_name, "add_settings"),
    ("settings/paper/", attack_settings.add_preset, "preset"),
    ("settings/new/<slug:family>/", attack_settings.edit_setting, "new_setting"),
    ("settings/<int:setting_id>/", attack_settings.edit_setting, "setting"),
    ("settings/<int:setting_id>/<slug:action>/", attack_settings.run_action, "setting_action"),
    ("pairs/", gallery.list_pairs, "gallery"),
    ("pairs/<int:pair_id>/", gallery.show_pair, "pair"),
    ("pairs/<int:pair_id>/difference.png", gallery.serve_difference_image, "difference"),
    ("images/<slug:digest>.png", gallery.serve_image, "image"),
    ("defences/", defences.show_defences, "defences"),
    ("participants/", participants.list_participants, "participants"),
    ("participants/payments.csv", participants.download_payments, "payments"),
    ("participants/remove-ids/", participants.remove_recruiter_ids, "remove_ids"),
    ("participants/<int:participant_id>/erase/", participants.erase_participant, "erase"),
    ("report/", _defer_report_view("show_report"), "report"),
    ("report/figure/<slug:name>.svg", _defer_report_view("serve_figure"), "figure"),
    ("report/bundle.zip", _defer_report_view("download_bundle"), "bundle"),
    ("report/files/<path:name>", _defer_report_view("download_export"), "export"),
]

urlpatterns = [
    path("planner/", admin.site.admin_view(_defer_report_view("show_planner")), name="planner"),
    path("session/", check_session, name="session"),
    *(
        path(f"<int:study_id>/{route}", require_study_access(view), name=name)
        for route, view, name in STUDY_ROUTES
    ),
]
