from typing import Any

from django.db import migrations
from django.db.models import OuterRef, Subquery


def fill(apps: Any, schema_editor: Any) -> None:
    photo = apps.get_model("study", "Photo").objects.filter(pk=OuterRef("photo"))
    apps.get_model("study", "Pair").objects.update(real_image=Subquery(photo.values("image")))


class Migration(migrations.Migration):
    dependencies = [("study", "0002_defences_and_own_real_images")]
    operations = [migrations.RunPython(fill)]
