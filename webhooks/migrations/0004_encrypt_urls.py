"""Moves each URL that holds a credential among the encrypted ones, and masks it in the log."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.db import migrations

from webhooks.credentials import Undecryptable, key_ids, reseal, unseal
from webhooks.transport.urls import MASK, mask_url

BATCH = 1000
UNKNOWN_KEY = "unknown"


def batches(rows: Any) -> Iterator[list[Any]]:
    after = 0
    while batch := list(rows.filter(pk__gt=after).order_by("pk")[:BATCH]):
        yield batch
        after = batch[-1].pk


def with_masked_location(error: str) -> str:
    return re.sub(
        "(?<=the redirect to ).*(?= was not followed)", lambda location: mask_url(location[0]), error
    )


def note_buckets(apps: Any, schema_editor: Any) -> None:
    webhooks = apps.get_model("webhooks", "TaskWebhook").objects
    for batch in batches(webhooks.all()):
        values = [(zlib.crc32(one.masked_url.encode()) % 4096, one.pk) for one in batch]
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany(
                "UPDATE webhooks_taskwebhook SET url_bucket = %s WHERE endpoint_ptr_id = %s", values
            )


def encrypt_urls(apps: Any, schema_editor: Any) -> None:
    """Under a key that may be the wrong one, a URL could be lost. Those wait for `rotate_encryption_key`."""
    endpoints = apps.get_model("webhooks", "Endpoint").objects
    has_right_key = True
    try:
        unseal(
            endpoints.exclude(sealed_credentials="").values_list("sealed_credentials", flat=True).last() or ""
        )
    except Undecryptable:
        has_right_key = False
    for batch in batches(endpoints.all()):
        values = [(*_encrypted(one, has_right_key), one.pk) for one in batch]
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany(
                "UPDATE webhooks_endpoint SET masked_url = %s, sealed_credentials = %s, key_id = %s WHERE id = %s",
                values,
            )


def _encrypted(endpoint: Any, has_right_key: bool) -> tuple[str, str, str]:
    url, masked = endpoint.masked_url, mask_url(endpoint.masked_url)
    if endpoint.status == "deleted":
        return masked, "", ""
    if has_right_key or endpoint.sealed_credentials:
        with suppress(Undecryptable):
            sealed = reseal(endpoint.sealed_credentials, url=url if MASK in masked else "")
            return masked, sealed, key_ids()[0] if sealed else ""
    return url, endpoint.sealed_credentials, UNKNOWN_KEY


def mask_the_log(apps: Any, schema_editor: Any) -> None:
    attempts = apps.get_model("webhooks", "Attempt").objects
    ids = attempts.order_by("delivery_id").values_list("delivery_id", flat=True)
    for start in range(ids.first() or 0, (ids.last() or 0) + 1, 5 * BATCH):
        some = attempts.filter(delivery_id__gte=start, delivery_id__lt=start + 5 * BATCH).order_by()
        changes = [
            (mask_url(url), with_masked_location(error), *key)
            for url, error, *key in some.values_list("url", "error", "delivery_id", "sequence")
            if (mask_url(url), with_masked_location(error)) != (url, error)
        ]
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany(
                "UPDATE webhooks_attempt SET url = %s, error = %s WHERE delivery_id = %s AND sequence = %s",
                changes,
            )


class Migration(migrations.Migration):
    dependencies = [("webhooks", "0003_keep_health_apart")]
    operations = [migrations.RunPython(step) for step in (note_buckets, encrypt_urls, mask_the_log)]
