"""Adding, editing and deleting attack settings. The form is derived from the attack's spec."""

import re
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST
from pydantic import ValidationError

from attacks import specs
from attacks.errors import UserError
from attacks.specs.paper import MISSING_CHECKPOINT_WARNING, ROBUST_MODEL
from study.admin.conflicts import SNAPSHOT_FIELD, MergingForm
from study.admin.view_helpers import lock_on_post, redirect_to_dashboard, render_admin_page
from study.authoring import attack_settings, locking
from study.authoring.supplied_images import import_setting
from study.errors import StudyError
from study.inputs.photos import list_archive_files
from study.inputs.supplied_files import SuppliedFiles
from study.models import Setting, Study

NUMBER_FIELD_CLASSES = {int: forms.IntegerField, float: forms.FloatField}
UPLOAD_FIELDS = ("images", "real_images", "skip_missing", "allow_misaligned")


class SettingForm(MergingForm, forms.Form):
    """The label and the parameters of `spec_class`. Validation sets `spec`."""

    def __init__(
        self, spec_class: type[specs.SettingSpec], *arguments: Any, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.spec_class = spec_class
        for parameter in specs.list_parameters(spec_class):
            self.fields[parameter.name] = _build_form_field(parameter)
        self.fields["label"] = forms.CharField(max_length=100, help_text="Its name in reports.")
        if issubclass(spec_class, specs.Spec):
            self.fields["label"].required = False
            self.fields["strength"].initial = f"{specs.split_setting_name(spec_class.example)[1]:g}"
        else:
            self.fields["images"] = forms.FileField(
                required=not self.initial,
                help_text="A ZIP with a PNG for each photo, under the photo's file stem.",
            )
            self.fields["real_images"] = forms.FileField(
                required=False,
                help_text="The same for the images that your method started from, unless those "
                "are the study's 224 × 224 photos. Any one size up to 1,024 pixels.",
            )
            self.fields["skip_missing"] = forms.BooleanField(
                required=False, help_text="Go on without the pairs of photos that have no image."
            )
            self.fields["allow_misaligned"] = forms.BooleanField(
                required=False,
                help_text="For an attack that moves or redraws the content: accept images that do "
                "not line up with their real images.",
            )
        self.order_fields(["strength", "label", *UPLOAD_FIELDS])

    def clean(self) -> None:
        if self.errors:
            return
        values = self.cleaned_data
        names = [name for name in self.spec_class.model_fields if values[name] not in (None, "")]
        try:
            self.spec = self.spec_class(**{name: values[name] for name in names})
        except ValidationError as error:
            for detail in error.errors():
                field_name = str(detail["loc"][0]) if detail["loc"] else None
                self.add_error(field_name, detail["msg"].removeprefix("Value error, "))

    def save(self, study: Study, setting: Setting | None) -> list[str]:
        """Update `setting`, or add one to `study` if it is None. Return warnings for the user."""
        values = self.cleaned_data
        if not values.get("images"):
            if values.get("real_images"):
                raise StudyError("Real images need their adversarial images. Choose both ZIPs.")
            if {"skip_missing", "allow_misaligned"} & set(self.changed_data):
                raise StudyError(
                    "Skip missing and Allow misaligned need an upload. Choose the ZIP."
                )
            attack_settings.save_setting(study, self.spec, values["label"], setting)
            return []
        warnings: list[str] = []
        sources, real_sources = (
            list_archive_files(archive, archive.name, warnings) if archive else []
            for archive in (values["images"], values["real_images"])
        )
        files = SuppliedFiles(
            sources, real_sources, values["skip_missing"], values["allow_misaligned"]
        )
        return warnings + import_setting(study, values["label"], files, self.spec, setting)


def _build_form_field(parameter: specs.Parameter) -> forms.Field:
    options: dict[str, Any] = {
        "help_text": parameter.description,
        "required": parameter.is_required,
    }
    if parameter.choices:
        choices = [(choice, choice) for choice in parameter.choices]
        return forms.ChoiceField(choices=choices, initial=parameter.default, **options)
    if parameter.value_type is bool:
        return forms.BooleanField(initial=parameter.default, **options)
    field: forms.Field = NUMBER_FIELD_CLASSES.get(parameter.value_type, forms.CharField)(**options)
    if not parameter.is_required:
        # A placeholder and not an initial value, because a default may depend on other parameters.
        field.widget.attrs["placeholder"] = parameter.default
    return field


def _get_initial_values(setting: Setting) -> dict[str, Any]:
    return setting.spec.model_dump() | {
        # A default label is shown as empty, so that it changes with the setting's name.
        "label": "" if setting.label == setting.name != specs.SUPPLIED else setting.label,
        "skip_missing": bool(setting.skipped_photos),
        "allow_misaligned": setting.allow_misaligned,
    }


@lock_on_post
def edit_setting(
    request: HttpRequest, study: Study, family: str = "", setting_id: int = 0
) -> HttpResponse:
    """Edit the setting `setting_id`, or add one of `family`."""
    setting = study.settings.filter(pk=setting_id).first()
    family = family or request.POST.get("family", "")
    spec_classes = specs.get_attack_families() | {specs.SUPPLIED: specs.MeasurementSpec}
    spec_class = type(setting.spec) if setting else spec_classes.get(family)
    if spec_class is None:
        raise Http404
    data = request.POST.copy()
    is_deleted = bool(setting_id and not setting)
    if is_deleted:
        # There are no stored values to merge with.
        data.pop(SNAPSHOT_FIELD, None)
    initial = _get_initial_values(setting) if setting else {}
    form = SettingForm(spec_class, data or None, request.FILES or None, initial=initial)
    is_locked = bool(setting and attack_settings.get_locked_settings(study).contains(setting))
    for name, field in form.fields.items():
        field.disabled = study.frozen or (is_locked and name not in ("label", *UPLOAD_FIELDS))
    if not study.frozen:
        form.disabled_reason = "Pairs have been made or queued, which fixes the parameters."
    if is_deleted:
        form.add_error(None, "This setting has been deleted. Save again to add it as a new one.")
    if form.is_valid():
        try:
            warnings = form.save(study, setting)
            label = form.cleaned_data["label"] or form.spec.name
            messages.success(request, f"Saved the setting '{label}'.")
            form.report_merged_fields(request)
            for warning in warnings:
                messages.warning(request, warning)
            return redirect_to_dashboard(study)
        except UserError as error:
            form.add_error(None, forms.ValidationError(str(error).splitlines()))
    title = setting.label if setting else f"New {family} setting"
    context: dict[str, Any] = {"form": form, "setting": setting, "is_locked": is_locked}
    context["description"] = spec_class.__doc__
    context["family"] = spec_class.family if issubclass(spec_class, specs.Spec) else specs.SUPPLIED
    return render_admin_page(request, "setting", study, title, **context)


class PresetForm(forms.Form):
    robust_checkpoint = forms.CharField(required=False, help_text="Its path on the workers.")
    robust_model = forms.CharField(initial=ROBUST_MODEL, help_text="The checkpoint's architecture.")


def add_preset(request: HttpRequest, study: Study) -> HttpResponse:
    form = PresetForm(request.POST or None)
    if form.is_valid():
        checkpoint = form.cleaned_data["robust_checkpoint"]
        try:
            attack_settings.add_paper_settings(study, checkpoint, form.cleaned_data["robust_model"])
        except UserError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, "Added the paper's settings.")
            if not checkpoint:
                messages.warning(request, MISSING_CHECKPOINT_WARNING)
            return redirect_to_dashboard(study)
    return render_admin_page(request, "preset", study, "The paper's settings", form=form)


@require_POST
def add_settings_by_name(request: HttpRequest, study: Study) -> HttpResponse:
    text = request.POST.get("names", "")
    names = re.split(r"[,;]\s*|\s+(?=[^\W\d])", text.strip(" ,;"))
    try:
        with locking.lock_draft_study(study):
            added = [
                attack_settings.save_setting(study, specs.parse_setting(name)) for name in names
            ]
    except UserError as error:
        messages.error(request, str(error))
        return redirect(reverse("admin:dashboard", args=[study.pk], query={"names": text}))
    messages.success(request, f"Added {', '.join(setting.label for setting in added)}.")
    return redirect_to_dashboard(study)


@require_POST
def run_action(request: HttpRequest, study: Study, setting_id: int, action: str) -> HttpResponse:
    selected = study.settings.filter(pk=setting_id)
    setting = selected.first()
    if not setting:
        raise StudyError("This setting has already been deleted.")
    match action:
        case "delete":
            attack_settings.delete_settings(study, selected)
            messages.success(request, f"Deleted the setting '{setting}'.")
        case "discard":
            attack_settings.discard_pairs(study, selected)
            messages.success(request, f"Discarded the pairs of '{setting}'.")
        case _:
            raise Http404
    return redirect_to_dashboard(study)
