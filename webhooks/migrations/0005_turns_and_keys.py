from typing import Any

import django.db.models.deletion
from django.db import migrations, models

MARK_WIDE = """
    UPDATE webhooks_queueentry SET is_wide = true WHERE event_id IN (
        SELECT event_id FROM webhooks_delivery WHERE event_id IN (SELECT event_id FROM webhooks_queueentry)
        GROUP BY event_id HAVING count(*) > 5
    )
"""

# The claim does this for the entries that are ready.
KEEP_ORDER = """
    UPDATE webhooks_queueentry SET ordering = (
        SELECT CASE WHEN ordered THEN 2 WHEN first_attempts_in_order AND attempt_count = 0 THEN 1 ELSE 0 END
        FROM webhooks_queue WHERE id = queue_id
    )
    WHERE state <> 'ready' AND position = delivery_id
      AND queue_id IN (SELECT id FROM webhooks_queue WHERE ordered OR first_attempts_in_order)
"""

GIVE_TURNS = """
    INSERT INTO webhooks_turn (queue_id, due_at, position, tier)
    SELECT h.queue_id, 0, min(e.position), h.rank
    FROM webhooks_queueentry AS e JOIN webhooks_queuehealth AS h ON h.queue_id = e.queue_id
    WHERE e.state = 'ready' GROUP BY h.queue_id, h.rank
"""


def never_truncate(apps: Any, schema_editor: Any) -> None:
    """Truncating locks the table, which would stall publishing."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("ALTER TABLE webhooks_turn SET (vacuum_truncate = false)")


class Migration(migrations.Migration):
    dependencies = [
        ("webhooks", "0004_encrypt_urls"),
    ]

    operations = [
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "queue",
                        "due_at",
                        "position",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        to="webhooks.queue",
                    ),
                ),
                ("due_at", models.FloatField()),
                ("position", models.BigIntegerField()),
                ("awaited_event", models.BigIntegerField(null=True)),
                ("awaits_results", models.BooleanField(db_default=False)),
                (
                    "tier",
                    models.SmallIntegerField(
                        choices=[(0, "Healthy"), (1, "Unproven"), (2, "Timing Out"), (3, "Backlogged")]
                    ),
                ),
            ],
        ),
        migrations.RemoveIndex(
            model_name="queueentry",
            name="entry_leased",
        ),
        migrations.RemoveIndex(
            model_name="queueentry",
            name="entry_delayed",
        ),
        migrations.AddField(
            model_name="event",
            name="ordering_key",
            field=models.CharField(max_length=256, null=True),
        ),
        migrations.AddField(
            model_name="queueentry",
            name="is_wide",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="queueentry",
            name="order_key",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="queueentry",
            name="ordering",
            field=models.SmallIntegerField(
                choices=[(0, "None"), (1, "Until Attempted"), (2, "Until Finished")], db_default=0
            ),
        ),
        migrations.AddField(
            model_name="queuehealth",
            name="held_until",
            field=models.FloatField(db_default=0),
        ),
        migrations.AddField(
            model_name="queuehealth",
            name="held_url",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="queuehealth",
            name="leases_from",
            field=models.FloatField(db_default=0),
        ),
        migrations.AddField(
            model_name="queuehealth",
            name="timed_out_at",
            field=models.FloatField(db_default=0),
        ),
        migrations.AddField(
            model_name="queuehealth",
            name="timeouts",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AlterField(
            model_name="queueentry",
            name="state",
            field=models.CharField(
                choices=[("ready", "Ready"), ("leased", "Leased"), ("waiting", "Waiting"), ("held", "Held")],
                max_length=7,
            ),
        ),
        migrations.AddIndex(
            model_name="queueentry",
            index=models.Index(
                condition=models.Q(("state", "leased")), fields=["queue", "due_at"], name="entry_in_flight"
            ),
        ),
        migrations.AddIndex(
            model_name="queueentry",
            index=models.Index(
                condition=models.Q(("is_wide", True), ("state", "leased")),
                fields=["due_at"],
                name="entry_wide",
            ),
        ),
        migrations.AddIndex(
            model_name="queueentry",
            index=models.Index(
                condition=models.Q(("state", "held")), fields=["queue", "position"], name="entry_held"
            ),
        ),
        migrations.AddIndex(
            model_name="queueentry",
            index=models.Index(
                condition=models.Q(("ordering__gt", 0)),
                fields=["endpoint", "order_key", "position"],
                name="entry_order",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["tier", "due_at"], name="turn_due"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("awaited_event__isnull", False)),
                fields=["awaited_event", "tier"],
                name="turn_event",
            ),
        ),
        migrations.RunSQL([MARK_WIDE, KEEP_ORDER, GIVE_TURNS]),
        migrations.RunPython(never_truncate),
    ]
