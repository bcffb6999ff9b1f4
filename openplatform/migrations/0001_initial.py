import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import openplatform.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("webhooks", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="AlarmLimit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=40)),
                ("expiries", models.JSONField(default=list)),
                ("silent_until", models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                ("prefix", models.CharField(max_length=12)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("scopes", models.JSONField()),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name": "API key",
            },
        ),
        migrations.CreateModel(
            name="App",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("client_id", models.CharField(max_length=128)),
                ("name", models.CharField(max_length=200)),
                ("owner_email", models.EmailField(blank=True, max_length=254)),
                (
                    "quota_qps",
                    models.BigIntegerField(
                        default=0, help_text="0 is unlimited.", verbose_name="calls a second"
                    ),
                ),
                (
                    "quota_daily",
                    models.BigIntegerField(
                        default=0, help_text="0 is unlimited.", verbose_name="calls a day"
                    ),
                ),
                (
                    "quota_monthly",
                    models.BigIntegerField(
                        default=0, help_text="0 is unlimited.", verbose_name="calls a month"
                    ),
                ),
                ("routes_version", models.BigIntegerField(default=openplatform.models.new_version)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("deleted_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="EventType",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("code", models.CharField(max_length=128, unique=True)),
                ("label", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True)),
                ("schema", models.JSONField(blank=True, null=True)),
                ("schema_version", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("type", models.CharField(default="open-platform.webhook.delivery_failed", max_length=64)),
                ("subscription_id", models.BigIntegerField()),
                ("delivery_id", models.BigIntegerField()),
                ("detail", models.TextField()),
                ("auto_disabled", models.BooleanField(default=False)),
                ("audience", models.CharField(db_default="", max_length=32)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("signal_due_at", models.FloatField(null=True)),
                ("mail_pending", models.BooleanField(db_default=False)),
                ("in_digest", models.BooleanField(db_default=False)),
            ],
        ),
        migrations.CreateModel(
            name="ReplayJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("recover", "Recover"), ("replay-missed", "Replay Missed")], max_length=13
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("canceled", "Canceled"),
                        ],
                        default="running",
                        max_length=9,
                    ),
                ),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField()),
                ("began_before_history", models.BooleanField()),
                ("cursor", models.BigIntegerField(default=0)),
                ("cursor_time", models.DateTimeField(null=True)),
                ("cursor_audience", models.CharField(blank=True, max_length=32)),
                ("scheduled", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="SiteGrant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("site_id", models.BigIntegerField()),
                ("granted_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("revoked_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Subscription",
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
                ("name", models.CharField(max_length=200)),
                ("events", models.JSONField(blank=True, default=list)),
                ("filter", models.JSONField(blank=True, default=dict)),
            ],
            options={
                "db_table": "app_webhook_subscriptions",
            },
            bases=("webhooks.endpoint",),
        ),
        migrations.CreateModel(
            name="Mailbox",
            fields=[
                (
                    "app",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="mailbox",
                        serialize=False,
                        to="openplatform.app",
                    ),
                ),
                ("held_until", models.FloatField(default=0)),
                ("quiet_until", models.FloatField(default=0)),
                ("failures", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "app",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="usage",
                        serialize=False,
                        to="openplatform.app",
                    ),
                ),
                ("qps_period", models.BigIntegerField()),
                ("qps_used", models.BigIntegerField()),
                ("daily_period", models.BigIntegerField()),
                ("daily_used", models.BigIntegerField()),
                ("monthly_period", models.BigIntegerField()),
                ("monthly_used", models.BigIntegerField()),
            ],
        ),
        migrations.AddIndex(
            model_name="app",
            index=models.Index(
                condition=models.Q(("deleted_at__isnull", False)), fields=["deleted_at"], name="app_deleted"
            ),
        ),
        migrations.AddConstraint(
            model_name="app",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at", None)), fields=("client_id",), name="app_client_id"
            ),
        ),
        migrations.AddField(
            model_name="apikey",
            name="app",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="keys",
                to="openplatform.app",
            ),
        ),
        migrations.AddField(
            model_name="alarmlimit",
            name="app",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="openplatform.app",
            ),
        ),
        migrations.AddField(
            model_name="notice",
            name="app",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="notices",
                to="openplatform.app",
            ),
        ),
        migrations.AddField(
            model_name="sitegrant",
            name="app",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="grants", to="openplatform.app"
            ),
        ),
        migrations.AddField(
            model_name="subscription",
            name="app",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="subscriptions",
                to="openplatform.app",
            ),
        ),
        migrations.AddField(
            model_name="replayjob",
            name="subscription",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="jobs",
                to="openplatform.subscription",
            ),
        ),
        migrations.AddConstraint(
            model_name="alarmlimit",
            constraint=models.UniqueConstraint(fields=("app", "name"), name="alarm_limit_once"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(fields=["app", "id"], name="notice_app"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("signal_due_at__isnull", False)), fields=["id"], name="notice_unsignalled"
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("mail_pending", True)), fields=["app"], name="notice_unmailed"
            ),
        ),
        migrations.AddConstraint(
            model_name="sitegrant",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None)), fields=("site_id", "app"), name="grant_once"
            ),
        ),
        migrations.AddIndex(
            model_name="replayjob",
            index=models.Index(
                condition=models.Q(("status", "running")), fields=["updated_at"], name="job_running"
            ),
        ),
    ]
