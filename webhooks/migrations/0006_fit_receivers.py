from django.db import migrations, models

import webhooks.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("webhooks", "0005_turns_and_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="endpoint",
            name="enabled_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="options",
            field=webhooks.models.fields.ExactJsonField(default=dict),
        ),
        migrations.AddField(
            model_name="endpointhealth",
            name="failing_since",
            field=models.FloatField(db_default=0),
        ),
        migrations.AddField(
            model_name="heartbeat",
            name="proxy_is_failing",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="queue",
            name="pulled",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="queueentry",
            name="pulled_at",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="queuehealth",
            name="pulled_at",
            field=models.FloatField(db_default=0),
        ),
        migrations.AddIndex(
            model_name="queue",
            index=models.Index(condition=models.Q(("pulled", True)), fields=["id"], name="queue_pulled"),
        ),
    ]
