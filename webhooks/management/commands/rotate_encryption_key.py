from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import transaction

from webhooks.credentials import Undecryptable
from webhooks.models import Endpoint

BATCH = 200
FIELDS = ["masked_url", "sealed_credentials", "key_id"]


class Command(BaseCommand):
    help = "Encrypts every stored secret again, under the first key of WEBHOOK_ENCRYPTION_KEYS."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        done, unreadable, after = 0, [], 0
        sealed = Endpoint.objects.exclude(key_id="").order_by("pk")
        while batch := list(sealed.filter(pk__gt=after).values_list("pk", flat=True)[:BATCH]):
            after = batch[-1]
            with transaction.atomic():
                # Locked and read again, so that a secret which is changed meanwhile is not put back.
                endpoints = list(sealed.filter(pk__in=batch).select_for_update(no_key=True).only(*FIELDS))
                for endpoint in endpoints:
                    try:
                        endpoint.credentials.whole()
                        endpoint.change_credentials(url=endpoint.url)
                        done += 1
                    except Undecryptable:
                        unreadable.append(endpoint.pk)
                Endpoint.objects.bulk_update(endpoints, FIELDS)
        self.stdout.write(f"Encrypted the secrets of {done} endpoints under the newest key.")
        if unreadable:
            raise CommandError(
                f"No key in WEBHOOK_ENCRYPTION_KEYS decrypts the secrets of {len(unreadable)} endpoints, "
                f"such as {unreadable[:10]}. They are unchanged: add their key and run this again."
            )
