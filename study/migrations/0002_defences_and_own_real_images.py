import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("study", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="defence",
            field=models.CharField(blank=True, max_length=120),
        ),
        migrations.AddField(
            model_name="pair",
            name="real_image",
            field=models.CharField(db_index=True, default="", editable=False, max_length=64),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="setting",
            name="height",
            field=models.SmallIntegerField(default=224),
        ),
        migrations.AddField(
            model_name="setting",
            name="supplied_real",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="setting",
            name="width",
            field=models.SmallIntegerField(default=224),
        ),
        migrations.AddField(
            model_name="worker",
            name="step_seconds",
            field=models.FloatField(null=True),
        ),
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("defence", models.CharField(max_length=120)),
                ("success", models.BooleanField()),
                ("already_fooled", models.BooleanField()),
                ("flagged", models.BooleanField(null=True)),
                ("real_flagged", models.BooleanField(null=True)),
                ("calibrated_on", models.CharField(blank=True, max_length=64)),
                (
                    "pair",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="evaluations",
                        to="study.pair",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("pair", "defence"), name="each_evaluation_once")
                ],
            },
        ),
    ]
