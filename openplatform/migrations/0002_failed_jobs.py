from importlib import import_module
from typing import Any

from django.db import migrations, models


def mask_locations(apps: Any, schema_editor: Any) -> None:
    masked = import_module("webhooks.migrations.0004_encrypt_urls").with_masked_location
    notices = apps.get_model("openplatform", "Notice").objects
    for pk, detail in list(notices.filter(detail__contains="the redirect to ").values_list("pk", "detail")):
        notices.filter(pk=pk).update(detail=masked(detail))


class Migration(migrations.Migration):
    dependencies = [("openplatform", "0001_initial"), ("webhooks", "0004_encrypt_urls")]
    operations = [
        migrations.AddField("replayjob", "error", models.TextField(db_default="", default="")),
        migrations.AlterField(
            "replayjob",
            "status",
            models.CharField(
                choices=[
                    ("running", "Running"),
                    ("completed", "Completed"),
                    ("canceled", "Canceled"),
                    ("failed", "Failed"),
                ],
                default="running",
                max_length=9,
            ),
        ),
        migrations.RunPython(mask_locations),
    ]
