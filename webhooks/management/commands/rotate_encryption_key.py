from typing import Any

from cryptography.fernet import InvalidToken
from django.core.management.base import BaseCommand, CommandError
from django.db import transaction

from webhooks.conf import conf
from webhooks.db.transactions import Lock, take_lock
from webhooks.models import Endpoint

BATCH = 200


class Command(BaseCommand):
    help = "Encrypts every stored secret again, under the first key of WEBHOOK_ENCRYPTION_KEYS."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        done, unreadable, after = 0, [], 0
        sealed = Endpoint.objects.exclude(sealed_credentials="").order_by("pk")
        while batch := list(sealed.filter(pk__gt=after).values_list("pk", flat=True)[:BATCH]):
            after = batch[-1]
            with transaction.atomic():
                take_lock(Lock.HEALTH)
                # Locked and read again, so that a secret which is changed meanwhile is not put back.
                endpoints = list(
                    sealed.filter(pk__in=batch).select_for_update(no_key=True).only("sealed_credentials")
                )
                for endpoint in endpoints:
                    try:
                        endpoint.sealed_credentials = (
                            conf().cipher.rotate(endpoint.sealed_credentials).decode()
                        )
                        done += 1
                    except InvalidToken:
                        unreadable.append(endpoint.pk)
                Endpoint.objects.bulk_update(endpoints, ["sealed_credentials"])
        self.stdout.write(f"Encrypted the secrets of {done} endpoints under the newest key.")
        if unreadable:
            raise CommandError(
                f"No key in WEBHOOK_ENCRYPTION_KEYS decrypts the secrets of {len(unreadable)} endpoints, "
                f"such as {unreadable[:10]}. They are unchanged: add their key and run this again."
            )
