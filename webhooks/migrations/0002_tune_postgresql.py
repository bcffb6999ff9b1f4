from typing import Any

from django.db import migrations


def tune(apps: Any, schema_editor: Any) -> None:
    if schema_editor.connection.vendor != "postgresql":
        return
    with schema_editor.connection.cursor() as cursor:
        # The default compression costs more than all the rest of storing a large event.
        cursor.execute(
            "SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
        )
        storage = "COMPRESSION lz4" if cursor.fetchone() else "STORAGE EXTERNAL"
        cursor.execute(f"ALTER TABLE webhooks_event ALTER COLUMN body SET {storage}")
        # These rows are rewritten all the time. With room in their page, that touches no index.
        for table in ("webhooks_endpoint", "webhooks_queue", "webhooks_tally"):
            cursor.execute(f"ALTER TABLE {table} SET (fillfactor = 70)")
        # Truncating locks the table, which would stall publishing.
        cursor.execute("ALTER TABLE webhooks_queueentry SET (vacuum_truncate = false)")


class Migration(migrations.Migration):
    dependencies = [("webhooks", "0001_initial")]
    operations = [migrations.RunPython(tune, migrations.RunPython.noop)]
