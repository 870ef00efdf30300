from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("study", "0004_pairs_to_assign"),
    ]

    operations = [
        migrations.CreateModel(
            name="ReleasedImage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
            ],
        ),
    ]
