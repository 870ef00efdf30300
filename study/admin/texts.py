"""The form with the texts that participants read."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from study.admin.conflicts import MergingForm
from study.admin.view_helpers import lock_on_post, redirect_to_dashboard, render_admin_page
from study.authoring import text_edits, texts
from study.models import Study


class TextsForm(MergingForm, forms.Form):
    def __init__(self, study: Study, data: Any) -> None:
        super().__init__(data, initial=texts.resolve_texts(study.texts))
        self.study = study
        for key, default in texts.DEFAULTS.items():
            textarea = forms.Textarea({"rows": 8 if len(default) > 200 else 3})
            self.fields[key] = forms.CharField(
                widget=textarea if key in texts.PASSAGES else None,
                required=False,
                disabled=study.frozen,
                help_text=self._build_help_text(key),
            )

    def _build_help_text(self, key: str) -> str:
        if key in text_edits.OPTIONAL_KEYS:
            return "May be empty."
        if key in texts.VARIANT_BASE_KEYS and key not in self.study.texts:
            base_label = texts.VARIANT_BASE_KEYS[key].replace("_", " ").capitalize()
            return f"Unless you edit this, it takes over your replacement for “{base_label}”."
        return ""

    def clean(self) -> None:
        if self.study.frozen:
            raise forms.ValidationError("The texts cannot change once the study has been opened.")
        for key in text_edits.list_empty_keys(self.get_values()):
            self.add_error(key, "Participants need this text, so it cannot be empty.")

    def get_values(self) -> dict[str, str]:
        """Return the cleaned texts, without the unedited variants that follow their base text."""
        return {
            key: text
            for key, text in self.cleaned_data.items()
            if key not in texts.VARIANT_BASE_KEYS
            or key in self.study.texts
            or text.splitlines() != self.initial[key].splitlines()
        }


@lock_on_post
def edit_texts(request: HttpRequest, study: Study) -> HttpResponse:
    form = TextsForm(study, request.POST or None)
    if not form.is_valid():
        return render_admin_page(request, "texts", study, "Texts", form=form)
    study.texts = text_edits.select_replacements(form.get_values())
    study.save(update_fields=["texts"])
    messages.success(request, "Saved the texts.")
    form.report_merged_fields(request)
    return redirect_to_dashboard(study)
