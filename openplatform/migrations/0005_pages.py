import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("openplatform", "0004_move_in"),
    ]

    operations = [
        migrations.CreateModel(
            name="PortalChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("subscription_id", models.BigIntegerField(db_index=True, null=True)),
                ("delivery_id", models.BigIntegerField(db_index=True, null=True)),
                ("message", models.TextField()),
                ("created_at", models.DateTimeField()),
                (
                    "app",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="openplatform.app"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PortalLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("read_only", models.BooleanField()),
                ("return_url", models.TextField(blank=True)),
                ("expires_at", models.DateTimeField()),
                ("created_at", models.DateTimeField()),
                (
                    "app",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="portal_links",
                        to="openplatform.app",
                    ),
                ),
                (
                    "key",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="openplatform.apikey",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="replayjob",
            name="with_tests",
            field=models.BooleanField(db_default=True, default=True),
        ),
        migrations.AddField(
            model_name="notice",
            name="event_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.RemoveIndex(model_name="notice", name="notice_delivery"),
        migrations.RunSQL(
            "UPDATE openplatform_notice SET event_id = (SELECT d.event_id FROM webhooks_delivery d WHERE d.id = openplatform_notice.delivery_id)",
            migrations.RunSQL.noop,
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(fields=["event_id"], name="notice_event"),
        ),
    ]
