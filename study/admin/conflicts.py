"""Three-way merge of a submitted form with the edits that were saved while it was open.

Each form carries, in a hidden field, the values that it was loaded with. A field that the user did
not change takes the saved value. A field that both sides changed is an error, and the form is
shown again with the submitted values; submitting it once more overwrites the saved value.
"""

import json
from contextlib import nullcontext
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.db import connection
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, QueryDict
from django.utils.html import format_html
from django.utils.safestring import SafeString

from study.storage.transactions import open_write_transaction

SNAPSHOT_FIELD = "loaded_values"


class MergingForm(forms.BaseForm):
    """Mixin for a form whose initial values are the saved ones. Build it under the study lock."""

    # Why a disabled field cannot be changed.
    disabled_reason = "The study has been opened, which freezes its design."

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.merged_labels: list[str] = []
        # Submitted values of the fields that were disabled after the form was loaded.
        self.rejected_values: dict[str, Any] = {}

    def get_initial_for_field(self, field: forms.Field, field_name: str) -> Any:
        if field_name in self.rejected_values:
            return self.rejected_values[field_name]
        return super().get_initial_for_field(field, field_name)

    def render_snapshot(self) -> SafeString:
        values = {
            name: self._get_saved_value(name)
            for name, field in self.fields.items()
            if not field.disabled and not isinstance(field, forms.FileField)
        }
        return format_html(
            '<input type="hidden" name="{}" value="{}">', SNAPSHOT_FIELD, json.dumps(values)
        )

    def full_clean(self) -> None:
        conflicts = self._merge_data() if self.is_bound and SNAPSHOT_FIELD in self.data else {}
        super().full_clean()
        for name, message in conflicts.items():
            self.errors.pop(name, None)
            self.add_error(name, message)
        if conflicts:
            self.add_error(None, "Nothing was saved, because this form was out of date.")

    def report_merged_fields(self, request: HttpRequest) -> None:
        if self.merged_labels:
            labels = ", ".join(self.merged_labels)
            messages.info(request, f"Changes saved since you loaded the form were kept: {labels}.")

    def _get_saved_value(self, name: str) -> Any:
        field = self.fields[name]
        value = field.prepare_value(super().get_initial_for_field(field, name))
        if isinstance(field, forms.ModelMultipleChoiceField) and field.queryset is not None:
            return sorted(str(row.pk) for row in field.queryset.filter(pk__in=value or []))
        return value

    def _merge_data(self) -> dict[str, str]:
        """Replace `self.data` with the merged values. Return each conflicting field's error."""
        try:
            snapshot = dict(json.loads(self.data[SNAPSHOT_FIELD]))
        except (TypeError, ValueError):
            raise BadRequest(f"{SNAPSHOT_FIELD} is not a JSON object.") from None
        data = QueryDict(mutable=True)
        data.update(self.data)
        conflicts = {}
        for name, field in self.fields.items():
            if isinstance(field, forms.FileField):
                continue
            saved = self._get_saved_value(name)
            # A field that was disabled at load time is in neither the snapshot nor the request.
            loaded = snapshot.get(name, saved)
            submitted = self[name].data if name in snapshot else saved
            has_stored_change = _is_different(field, loaded, saved)
            if has_stored_change:
                self.merged_labels.append(str(self[name].label))
            if isinstance(field, forms.ModelMultipleChoiceField):
                removed = set(loaded) - set(submitted)
                added = set(submitted) - set(loaded)
                data.setlist(name, sorted((set(saved) | added) - removed))
            elif not all(_is_different(field, value, submitted) for value in (loaded, saved)):
                data[name] = "" if saved is None else str(saved)
            elif field.disabled:
                self.rejected_values[name] = submitted
                conflicts[name] = f"{self.disabled_reason} This stays {_format_value(saved)}."
            elif has_stored_change:
                conflicts[name] = (
                    f"Someone else has changed this to {_format_value(saved)}. "
                    "Save again to replace that with your version."
                )
        self.data = data
        return conflicts


class MergingAdmin(admin.ModelAdmin):
    """Reads, merges and saves its `MergingForm` under one lock."""

    change_form_template = "admin/study/merging_form.html"

    def changeform_view(
        self, request: HttpRequest, *arguments: Any, **options: Any
    ) -> HttpResponse:
        with open_write_transaction() if request.method == "POST" else nullcontext():
            return super().changeform_view(request, *arguments, **options)

    def get_object(self, request: HttpRequest, *arguments: Any, **options: Any) -> Model | None:
        row = super().get_object(request, *arguments, **options)
        if row and request.method == "POST" and connection.in_atomic_block:
            row.refresh_from_db(from_queryset=self.model.objects.select_for_update(no_key=True))
        return row

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        if change:
            form.report_merged_fields(request)


def _is_different(field: forms.Field, first: Any, second: Any) -> bool:
    # Field.has_changed is always False for a disabled field, and counts a browser's CRLF.
    if isinstance(field, forms.ModelMultipleChoiceField):
        return set(first) != set(second)
    try:
        return str(field.to_python(first)).splitlines() != str(field.to_python(second)).splitlines()
    except forms.ValidationError:
        return True


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "ticked" if value else "unticked"
    return "empty" if value in (None, "") else f"“{value}”"
