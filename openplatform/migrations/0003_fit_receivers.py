from django.db import migrations, models

import webhooks.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("openplatform", "0002_failed_jobs"),
        ("webhooks", "0006_fit_receivers"),
    ]

    operations = [
        migrations.AddField(
            model_name="subscription",
            name="idle_seconds",
            field=models.IntegerField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="subscription",
            name="filter",
            field=webhooks.models.fields.ExactJsonField(blank=True, default=dict),
        ),
        migrations.AddIndex(
            model_name="subscription",
            index=models.Index(
                condition=models.Q(("idle_seconds__isnull", False)),
                fields=["idle_seconds"],
                name="subscription_temporary",
            ),
        ),
    ]
