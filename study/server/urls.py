from django.contrib import admin
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from study.admin.studies import list_studies
from study.views import health, participant, participant_page

participant_urls = [
    path("sync", participant.sync_run),
    # A longer position would overflow the database's integer.
    re_path(r"^trials/(?P<position>[0-9]{1,9})\Z", participant.serve_stimulus),
    path("", participant_page.show_page, name="participate"),
    # The page posts to `enter` before consent, and to `join` with it.
    path("enter", participant.enrol_participant),
    path("join", participant.enrol_participant),
    path("plates", participant.serve_plates),
    path("screen-out", participant.record_screen_out),
    path("withdraw", participant.withdraw_participant),
]

urlpatterns = [
    path("s/<slug:slug>/", include(participant_urls)),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.admin_view(list_studies)),
    path("admin/", admin.site.urls),
    path("healthz", health.check_health),
]
