from typing import Any

from django.db import migrations, models


def leave_room(apps: Any, schema_editor: Any) -> None:
    """Each delivery is updated once. With room for that in its page, the update touches no index."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("ALTER TABLE webhooks_delivery SET (fillfactor = 50)")


class Migration(migrations.Migration):
    dependencies = [("webhooks", "0008_pages")]

    operations = [
        migrations.AddField("delivery", "trouble", models.CharField(max_length=9, null=True)),
        migrations.RunSQL(
            "UPDATE webhooks_delivery SET trouble = state WHERE state IN ('retrying', 'failed')",
            migrations.RunSQL.noop,
        ),
        migrations.RemoveIndex("delivery", "delivery_open"),
        migrations.AddIndex(
            "delivery",
            models.Index(
                condition=models.Q(("trouble__isnull", False)),
                fields=["trouble", "endpoint", "id"],
                name="delivery_trouble",
            ),
        ),
        migrations.RunPython(leave_room, migrations.RunPython.noop),
    ]
