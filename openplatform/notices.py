"""Tells an app's owner of each final failure."""

from collections.abc import Sequence

from openplatform.models import Notice
from webhooks.engine.profiles import FinalFailure


def store(failures: Sequence[FinalFailure]) -> None:
    Notice.objects.bulk_create(
        Notice(
            app_id=failure.shipment.target.tenant_id,
            subscription_id=failure.shipment.target.id,
            delivery_id=failure.shipment.entry.delivery_id,
            detail=failure.error,
            auto_disabled=failure.disabled_endpoint,
        )
        for failure in failures
    )
