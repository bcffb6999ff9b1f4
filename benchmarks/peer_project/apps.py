"""The Celery app. Django imports this module first, so django-webhook's tasks bind to it."""

from celery import Celery
from celery.signals import worker_ready

app = Celery("peer")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()


@worker_ready.connect
def announce(**_: object) -> None:
    print("worker ready", flush=True)
