from typing import Any

import django.core.validators
from django.db import migrations, models


def record_earlier_withdrawals(apps: Any, schema_editor: Any) -> None:
    withdrawn = apps.get_model("study", "Participant").objects.filter(state="withdrawn")
    model = apps.get_model("study", "Withdrawal")
    model.objects.bulk_create(model(code) for code in withdrawn.values_list("code", flat=True))


class Migration(migrations.Migration):
    dependencies = [
        ("study", "0006_supplied_image_options"),
    ]

    operations = [
        migrations.CreateModel(
            name="Withdrawal",
            fields=[
                ("code", models.CharField(max_length=10, primary_key=True, serialize=False)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="trial",
            name="no_second_look",
        ),
        migrations.AddField(
            model_name="participant",
            name="browser",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="participant",
            name="encrypted_recruiter_id",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="participant",
            name="handover_requested_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="participant",
            name="withdrawal_digest",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="trial",
            name="visit",
            field=models.CharField(blank=True, db_default="", max_length=64),
        ),
        migrations.AlterField(
            model_name="study",
            name="completed_code",
            field=models.CharField(
                blank=True,
                help_text="Left empty, each participant of an open link gets their own code.",
                max_length=100,
            ),
        ),
        migrations.AlterField(
            model_name="study",
            name="interruptions_allowed",
            field=models.IntegerField(
                default=5,
                help_text="Interrupting more main or catch trials excludes a participant.",
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(1000),
                ],
            ),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(
                condition=models.Q(("kind", "catch"), _negated=True),
                fields=("participant", "photo"),
                name="no_second_look",
            ),
        ),
        migrations.RunPython(record_earlier_withdrawals, migrations.RunPython.noop),
    ]
