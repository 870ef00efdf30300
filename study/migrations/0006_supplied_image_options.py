from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("study", "0005_released_images"),
    ]

    operations = [
        migrations.AddField(
            model_name="photo",
            name="unconverted_image",
            field=models.CharField(default="", editable=False, max_length=64),
        ),
        migrations.AddField(
            model_name="setting",
            name="allow_misaligned",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="setting",
            name="skipped_photos",
            field=models.JSONField(default=list),
        ),
    ]
