from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("webhooks", "0006_fit_receivers"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="delivery",
            name="delivery_event",
        ),
        migrations.AddField(
            model_name="attempt",
            name="request",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="attempt",
            name="response_headers",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="delivery",
            name="job_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="delivery",
            name="resend_of",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="event",
            name="own_id",
            field=models.CharField(max_length=128, null=True),
        ),
        migrations.AddField(
            model_name="queueentry",
            name="pulled_request",
            field=models.TextField(null=True),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["event", "endpoint"], name="delivery_event"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["created_at"], name="delivery_time"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("job_id__isnull", False)), fields=["job_id"], name="delivery_job"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["created_at", "id", "audience"], name="event_time"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["type", "created_at", "id", "audience"], name="event_type"),
        ),
    ]
