"""The list of studies, and the form with a study's options."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.utils.html import format_html

from study.admin.conflicts import MergingAdmin, MergingForm
from study.admin.urls import urlpatterns
from study.admin.view_helpers import get_visible_studies, redirect_to_dashboard
from study.authoring.studies import StudyForm, delete_study, save_options
from study.errors import StudyError
from study.models import Participant, Study
from study.storage.transactions import open_write_transaction


def list_studies(request: HttpRequest) -> HttpResponse:
    """Show the list of studies instead of Django's index of models."""
    return admin.site.get_model_admin(Study).changelist_view(request)


class OptionsForm(MergingForm, StudyForm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name in ("slug", *Study.list_option_names()):
            self.fields[name].disabled = self.instance.frozen and name not in Study.UNFROZEN_OPTIONS
        self.fields["catch_trials"].widget.attrs["placeholder"] = "auto"


class StudyAdmin(MergingAdmin):
    form = OptionsForm
    list_display = ["render_dashboard_link", "slug", "state", "opened_at"]
    list_display_links = None
    ordering = ["-pk"]
    search_fields = ["title", "slug"]
    actions = None
    change_list_template = "admin/study/study_list.html"
    change_form_template = "admin/study/options.html"
    delete_confirmation_template = "admin/study/delete_study.html"
    filter_horizontal = ["researchers", "barred_studies"]
    fieldsets: ClassVar[Any] = [
        (None, {"fields": ["title", "slug"]}),
        *(
            (topic, {"fields": names, "classes": [] if topic == "Design" else ["collapse"]})
            for topic, names in Study.OPTIONS.items()
        ),
        (
            "Other studies and researchers",
            {"fields": ["barred_studies", "researchers"], "classes": ["collapse"]},
        ),
    ]

    @admin.display(description="Study", ordering="title")
    def render_dashboard_link(self, study: Study) -> str:
        url = reverse("admin:dashboard", args=[study.pk])
        return format_html('<a href="{}">{}</a>', url, study)

    def get_urls(self) -> list[URLPattern]:
        return urlpatterns + super().get_urls()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Study]:
        return get_visible_studies(request)

    def has_module_permission(self, request: HttpRequest, study: Study | None = None) -> bool:
        """Allow every staff user. `get_queryset` restricts them to the studies shared with them."""
        return request.user.is_active and request.user.is_staff

    has_add_permission = has_change_permission = has_view_permission = has_module_permission  # type: ignore[assignment]

    def has_delete_permission(self, request: HttpRequest, obj: Study | None = None) -> bool:
        """Refuse while the study is open, because a participant may be enrolling."""
        return self.has_module_permission(request) and not (obj and obj.state == Study.State.OPEN)

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        try:
            # Django's own transaction would not take the write lock that the purge needs.
            with open_write_transaction():
                return super().delete_view(request, object_id, extra_context)
        except StudyError as error:
            messages.error(request, str(error))
            return redirect(request.path)

    def render_delete_form(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        study = context["object"]
        participants = study.participants.filter(kind=Participant.Kind.REAL)
        context |= participants.aggregate(
            participant_count=Count("pk"),
            active_count=Count("pk", filter=Q(state=Participant.State.ACTIVE)),
            answer_count=Sum("trials_answered"),
        )
        context["is_barred_by_other_study"] = Study.objects.filter(barred_studies=study).exists()
        return super().render_delete_form(request, context)

    def delete_model(self, request: HttpRequest, obj: Study) -> None:
        delete_study(obj, confirmed_slug=request.POST.get("slug", "").strip())

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Return no related objects, because Django would load and list every pair."""
        return [], {}, set(), []

    def get_prepopulated_fields(
        self, request: HttpRequest, obj: Study | None = None
    ) -> dict[str, Any]:
        return {} if obj else {"slug": ["title"]}

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if db_field.name == "barred_studies":
            options["queryset"] = get_visible_studies(request)
        return super().formfield_for_manytomany(db_field, request, **options)

    def save_form(self, request: HttpRequest, form: forms.ModelForm, change: bool) -> Study:
        values = form.cleaned_data
        # The form lists only this researcher's studies, and must not drop a colleague's.
        if change:
            visible_studies = get_visible_studies(request)
            hidden_studies = form.instance.barred_studies.exclude(pk__in=visible_studies)
            values["barred_studies"] = [*values["barred_studies"], *hidden_studies]
        if not request.user.is_superuser:
            values["researchers"] = {*values["researchers"], request.user}
        study: Study = super().save_form(request, form, change)
        return study

    def save_model(
        self, request: HttpRequest, obj: Study, form: forms.ModelForm, change: bool
    ) -> None:
        save_options(obj, form.changed_data)

    def response_post_save_add(self, request: HttpRequest, obj: Study) -> HttpResponse:  # type: ignore[override]
        return redirect_to_dashboard(obj)

    response_post_save_change = response_post_save_add  # type: ignore[assignment]
