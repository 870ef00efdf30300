from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("study", "0003_fill_real_images"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(fields=["setting", "left_out", "photo"], name="pairs_to_assign"),
        ),
    ]
