from typing import Any

from django.db import migrations, models


def set_job_kinds(apps: Any, schema_editor: Any) -> None:
    apps.get_model("study", "Job").objects.exclude(defence="").update(kind="evaluate")


class Migration(migrations.Migration):
    dependencies = [("study", "0009_automatic_catch_trials")]
    operations = [
        migrations.AddField("pair", "extra_metrics", models.JSONField(default=dict)),
        migrations.AddField("job", "in_grace_period", models.BooleanField(default=False)),
        migrations.AddField(
            "job",
            "kind",
            models.CharField(
                choices=[("generate", "Generate"), ("evaluate", "Evaluate")],
                default="generate",
                max_length=10,
            ),
        ),
        migrations.RunPython(set_job_kinds, migrations.RunPython.noop),
    ]
