from typing import Any

from django.db import migrations, models


def leave_room_in_pages(apps: Any, schema_editor: Any) -> None:
    """These rows are rewritten all the time. With room in their page, that touches no index."""
    if schema_editor.connection.vendor == "postgresql":
        for table in ("webhooks_endpoint", "webhooks_queue"):
            schema_editor.execute(f"ALTER TABLE {table} RESET (fillfactor)")
            schema_editor.execute(f"ALTER TABLE {table}health SET (fillfactor = 70)")


def health_of(model: str) -> Any:
    return models.OneToOneField(
        f"webhooks.{model}",
        models.CASCADE,
        db_constraint=False,
        primary_key=True,
        related_name="health",
        serialize=False,
    )


class Migration(migrations.Migration):
    dependencies = [("webhooks", "0002_tune_postgresql")]
    operations = [
        migrations.RenameField("queue", "health", "rank"),
        migrations.CreateModel(
            "QueueHealth",
            [
                ("queue", health_of("queue")),
                ("current_window", models.IntegerField()),
                (
                    "rank",
                    models.SmallIntegerField(
                        choices=[(0, "Healthy"), (1, "Unproven"), (2, "Timing Out")], default=1
                    ),
                ),
                ("latency_ms", models.IntegerField(default=0)),
                ("answered_at", models.FloatField(default=0)),
                ("next_start_at", models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            "EndpointHealth",
            [
                ("endpoint", health_of("endpoint")),
                ("failures", models.IntegerField()),
                ("times_enabled", models.IntegerField()),
                ("last_delivery_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.RunPython(leave_room_in_pages),
        migrations.RunSQL(
            "INSERT INTO webhooks_queuehealth (queue_id, current_window, rank, latency_ms, answered_at, next_start_at) "
            "SELECT id, current_window, rank, latency_ms, answered_at, 0 FROM webhooks_queue"
        ),
        migrations.RunSQL(
            "INSERT INTO webhooks_endpointhealth (endpoint_id, failures, times_enabled, last_delivery_at) "
            "SELECT id, consecutive_failures, 0, last_delivery_at FROM webhooks_endpoint"
        ),
        *(
            migrations.RemoveField("queue", name)
            for name in ("current_window", "rank", "latency_ms", "answered_at", "next_start_at")
        ),
        *(migrations.RemoveField("endpoint", name) for name in ("consecutive_failures", "last_delivery_at")),
        migrations.AddField("endpoint", "times_enabled", models.IntegerField(default=0)),
        migrations.AlterField(
            "heartbeat",
            "role",
            models.CharField(
                choices=[("worker", "Worker"), ("beat", "Beat"), ("probe", "Probe")], max_length=6
            ),
        ),
        migrations.AddIndex(
            "queueentry",
            models.Index(
                condition=models.Q(attempt_count=0, state="waiting"), fields=["queue"], name="entry_delayed"
            ),
        ),
        # A worker of the last release must fail on the new name, and not post to a masked URL.
        migrations.RenameField("endpoint", "url", "masked_url"),
        migrations.AddField("endpoint", "key_id", models.CharField(default="", max_length=8)),
        migrations.AddIndex("endpoint", models.Index(fields=["key_id"], name="endpoint_key")),
        migrations.AddField("taskwebhook", "url_bucket", models.SmallIntegerField(default=0)),
    ]
