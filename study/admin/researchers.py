"""Researchers' accounts. Access is by study, so Django's groups and permissions are hidden."""

from typing import Any, ClassVar

from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import UserChangeForm

from study.admin.conflicts import MergingAdmin, MergingForm


class ResearcherForm(MergingForm, UserChangeForm):
    pass


class ResearcherAdmin(MergingAdmin, UserAdmin):
    form = ResearcherForm
    list_filter = ["is_staff", "is_superuser", "is_active"]
    fieldsets: ClassVar[Any] = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        ("Access", {"fields": ["is_active", "is_staff", "is_superuser"]}),
    ]
