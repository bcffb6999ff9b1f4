import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("position", models.BigIntegerField(default=0)),
                ("lap_began_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("profile", models.CharField(max_length=16)),
                ("tenant_id", models.BigIntegerField()),
                ("event_type", models.CharField(max_length=128)),
                ("is_test", models.BooleanField(db_default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("retrying", "Retrying"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                        ],
                        db_default="pending",
                        max_length=9,
                    ),
                ),
                ("attempt_count", models.IntegerField(db_default=0, verbose_name="attempts")),
                ("interruptions", models.IntegerField(db_default=0)),
                ("unsent_reason", models.TextField(db_default="")),
                ("next_attempt_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("profile", models.CharField(max_length=16)),
                ("tenant_id", models.BigIntegerField()),
                ("url", models.TextField(verbose_name="URL")),
                ("style", models.CharField(max_length=16)),
                ("sealed_credentials", models.TextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[("enabled", "Enabled"), ("disabled", "Disabled"), ("deleted", "Deleted")],
                        default="enabled",
                        max_length=8,
                    ),
                ),
                ("needs_cleanup", models.BooleanField(default=False)),
                ("consecutive_failures", models.IntegerField(default=0)),
                ("last_delivery_at", models.DateTimeField(null=True)),
                ("auto_disabled_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("name", models.CharField(max_length=300, primary_key=True, serialize=False)),
                ("role", models.CharField(choices=[("worker", "Worker"), ("beat", "Beat")], max_length=6)),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "minute",
                        "profile",
                        "name",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("minute", models.IntegerField()),
                ("profile", models.CharField(max_length=16)),
                ("name", models.CharField(max_length=32)),
                ("value", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "delivery", "sequence", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("sequence", models.IntegerField()),
                ("number", models.IntegerField()),
                ("url", models.TextField()),
                ("response_status", models.SmallIntegerField(null=True)),
                ("response_body", models.TextField()),
                ("fault", models.CharField(max_length=24)),
                ("error", models.TextField()),
                ("duration_ms", models.IntegerField()),
                ("created_at", models.DateTimeField()),
                (
                    "delivery",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="attempts",
                        to="webhooks.delivery",
                    ),
                ),
            ],
            options={
                "ordering": ["sequence"],
            },
        ),
        migrations.AddField(
            model_name="delivery",
            name="endpoint",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="deliveries",
                to="webhooks.endpoint",
            ),
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uuid", models.UUIDField(unique=True, verbose_name="event id")),
                ("type", models.CharField(max_length=128)),
                ("audience", models.CharField(max_length=32)),
                ("idempotency_key", models.CharField(max_length=255, null=True)),
                ("body", models.BinaryField()),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "indexes": [models.Index(fields=["audience", "created_at"], name="event_audience")],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("idempotency_key__isnull", False)),
                        fields=("audience", "idempotency_key"),
                        name="event_idempotency",
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="delivery",
            name="event",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="deliveries",
                to="webhooks.event",
            ),
        ),
        migrations.CreateModel(
            name="Dashboard",
            fields=[],
            options={
                "verbose_name_plural": "dashboard",
                "proxy": True,
                "default_permissions": ("view", "change"),
                "indexes": [],
                "constraints": [],
            },
            bases=("webhooks.pause",),
        ),
        migrations.CreateModel(
            name="Queue",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tenant_id", models.BigIntegerField(db_index=True)),
                ("shared_origin", models.CharField(blank=True, max_length=300)),
                ("max_concurrency", models.IntegerField(default=100)),
                ("rate_limit", models.IntegerField(blank=True, null=True)),
                ("ordered", models.BooleanField(default=False)),
                ("first_attempts_in_order", models.BooleanField(default=False)),
                ("base_window", models.IntegerField(default=2)),
                ("current_window", models.IntegerField(default=2)),
                (
                    "health",
                    models.SmallIntegerField(
                        choices=[(0, "Healthy"), (1, "Unproven"), (2, "Timing Out")], default=1
                    ),
                ),
                ("latency_ms", models.IntegerField(default=0)),
                ("answered_at", models.FloatField(default=0)),
                ("next_start_at", models.FloatField(default=0)),
                ("closed_at", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("closed_at__isnull", False)),
                        fields=["closed_at"],
                        name="queue_closed",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("shared_origin", ""), _negated=True),
                        fields=("tenant_id", "shared_origin"),
                        name="queue_shared",
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="endpoint",
            name="queue",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="endpoints", to="webhooks.queue"
            ),
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("task_id", models.CharField(max_length=255)),
                ("agent_id", models.CharField(max_length=255)),
                ("context_id", models.CharField(max_length=255)),
                ("tenant_id", models.BigIntegerField(db_index=True)),
                ("client_id", models.CharField(max_length=128)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("input_required", "Input Required"),
                            ("auth_required", "Auth Required"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("canceled", "Canceled"),
                            ("timeout", "Timeout"),
                            ("rejected", "Rejected"),
                        ],
                        default="queued",
                        max_length=14,
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("changed_at", models.DateTimeField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("task_id", "agent_id"), name="task_identity")
                ],
            },
        ),
        migrations.CreateModel(
            name="QueueEntry",
            fields=[
                (
                    "delivery",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="entry",
                        serialize=False,
                        to="webhooks.delivery",
                    ),
                ),
                ("position", models.BigIntegerField()),
                ("due_at", models.FloatField()),
                ("lease", models.BigIntegerField(null=True)),
                ("lane", models.IntegerField(null=True)),
                ("size", models.IntegerField()),
                ("attempt_count", models.IntegerField()),
                ("interruptions", models.IntegerField()),
                ("is_test", models.BooleanField()),
                (
                    "state",
                    models.CharField(
                        choices=[("ready", "Ready"), ("leased", "Leased"), ("waiting", "Waiting")],
                        max_length=7,
                    ),
                ),
                (
                    "endpoint",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="webhooks.endpoint",
                    ),
                ),
                (
                    "event",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="webhooks.event",
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="entries",
                        to="webhooks.queue",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TaskWebhook",
            fields=[
                (
                    "endpoint_ptr",
                    models.OneToOneField(
                        auto_created=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                        to="webhooks.endpoint",
                    ),
                ),
                ("uuid", models.UUIDField(default=uuid.uuid4, unique=True, verbose_name="webhook id")),
                ("config_id", models.CharField(blank=True, max_length=255)),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="webhooks",
                        to="webhooks.task",
                    ),
                ),
            ],
            bases=("webhooks.endpoint",),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["event"], name="delivery_event"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["endpoint", "id"], name="delivery_endpoint"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["tenant_id", "profile", "id"], name="delivery_tenant"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["event_type", "id"], name="delivery_type"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("state", "succeeded"), _negated=True),
                fields=["state", "endpoint", "id"],
                name="delivery_open",
            ),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(
                condition=models.Q(("needs_cleanup", True)), fields=["id"], name="endpoint_cleanup"
            ),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(
                condition=models.Q(("status", "deleted")), fields=["updated_at"], name="endpoint_deleted"
            ),
        ),
        migrations.AddIndex(
            model_name="queueentry",
            index=models.Index(
                condition=models.Q(("state", "ready")), fields=["queue", "position"], name="entry_ready"
            ),
        ),
        migrations.AddIndex(
            model_name="queueentry",
            index=models.Index(
                condition=models.Q(("state", "leased")), fields=["due_at"], name="entry_leased"
            ),
        ),
        migrations.AddIndex(
            model_name="queueentry",
            index=models.Index(condition=models.Q(("state", "waiting")), fields=["due_at"], name="entry_due"),
        ),
        migrations.AddIndex(
            model_name="queueentry",
            index=models.Index(
                condition=models.Q(("state", "waiting")), fields=["queue", "position"], name="entry_waiting"
            ),
        ),
    ]
