from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def fill_completion_codes(apps: Any, schema_editor: Any) -> None:
    """Give earlier finishers the study's current code, since none older was stored."""
    for study in apps.get_model("study", "Study").objects.all():
        study.participants.exclude(finished_at=None).update(completion_code=study.completed_code)


class Migration(migrations.Migration):
    dependencies = [
        ("study", "0007_handover_and_withdrawals"),
    ]

    operations = [
        migrations.AddField(
            model_name="participant",
            name="completion_code",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="participant",
            name="is_returned",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="ScreenOut",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("identity", models.CharField(max_length=64)),
                (
                    "reason",
                    models.CharField(
                        choices=[("window too small", "Window"), ("barred id", "Barred")],
                        max_length=20,
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="screen_outs",
                        to="study.study",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("study", "identity"), name="one_screen_out_an_identity"
                    )
                ],
            },
        ),
        migrations.RunPython(fill_completion_codes, migrations.RunPython.noop),
    ]
