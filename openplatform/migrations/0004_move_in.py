from importlib import import_module
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

import openplatform.models
import webhooks.models.fields


def fill_in(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("openplatform", "ReplayJob").objects
    jobs.filter(kind="recover").update(stage="recovering")
    jobs.filter(kind="replay-missed").update(stage="replaying")
    unchecked = apps.get_model("openplatform", "EventType").objects.filter(schema_version=0)
    for code, (_, example) in import_module("openplatform.events.catalogue").RAISED_BY_US.items():
        unchecked.filter(code=code).update(example=example)


class Migration(migrations.Migration):
    dependencies = [
        ("openplatform", "0003_fit_receivers"),
        ("webhooks", "0007_move_in"),
    ]

    operations = [
        migrations.CreateModel(
            name="Broadcast",
            fields=[
                (
                    "event",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="webhooks.event",
                    ),
                ),
                ("batch_after", models.BigIntegerField(default=0)),
                ("cursor", models.BigIntegerField(default=0)),
                ("batch_at", models.FloatField(default=0)),
                ("due_at", models.FloatField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Platform",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("routes_version", models.BigIntegerField(default=openplatform.models.new_version)),
            ],
        ),
        migrations.CreateModel(
            name="Skipped",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tenant_id", models.BigIntegerField()),
                ("event_ids", models.JSONField()),
            ],
        ),
        migrations.AddField(
            model_name="eventtype",
            name="archived",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="eventtype",
            name="example",
            field=webhooks.models.fields.ExactJsonField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="replayjob",
            name="handed_on",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="replayjob",
            name="stage",
            field=models.CharField(
                blank=True,
                choices=[
                    ("starting", "Starting"),
                    ("settling", "Settling"),
                    ("recovering", "Recovering"),
                    ("replaying", "Replaying"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="replayjob",
            name="times_enabled",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="subscription",
            name="external_id",
            field=models.CharField(blank=True, max_length=255, null=True),
        ),
        migrations.AlterField(
            model_name="replayjob",
            name="kind",
            field=models.CharField(
                choices=[
                    ("recover", "Recover"),
                    ("replay-missed", "Replay Missed"),
                    ("catch-up", "Catch Up"),
                ],
                max_length=13,
            ),
        ),
        migrations.AlterField(
            model_name="subscription",
            name="app",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="subscriptions",
                to="openplatform.app",
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(fields=["delivery_id"], name="notice_delivery"),
        ),
        migrations.AddConstraint(
            model_name="subscription",
            constraint=models.UniqueConstraint(
                fields=("external_id", "app"), name="subscription_external_id"
            ),
        ),
        migrations.AddConstraint(
            model_name="subscription",
            constraint=models.UniqueConstraint(
                condition=models.Q(("app", None)), fields=("external_id",), name="subscription_platforms_id"
            ),
        ),
        migrations.RunPython(fill_in, migrations.RunPython.noop),
    ]
