"""Which workers and beats are alive."""

from datetime import timedelta

from django.db.models import QuerySet

from webhooks.broker.app import delete_queue
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.models import Heartbeat

WORKER_INTERVAL = timedelta(seconds=5)
FORGET_AFTER = timedelta(hours=1)


def beat(name: str, role: Heartbeat.Role, *, proxy_is_failing: bool = False) -> None:
    news = {"seen_at": clock.now(), "proxy_is_failing": proxy_is_failing}
    if not Heartbeat.objects.filter(name=name).update(**news):
        Heartbeat.objects.get_or_create(name=name, defaults={"role": role, **news})


def note_beat() -> None:
    """Each sweep calls it: a beat whose messages reach no worker is as good as down."""
    beat("beat", Heartbeat.Role.BEAT)


def try_a_write() -> None:
    beat("probe", Heartbeat.Role.PROBE)


def alive(role: Heartbeat.Role) -> QuerySet[Heartbeat]:
    interval = WORKER_INTERVAL if role == Heartbeat.Role.WORKER else timedelta(seconds=conf().sweep_interval)
    return Heartbeat.objects.filter(role=role, seen_at__gt=clock.now() - 3 * interval - timedelta(seconds=1))


def forget(worker_name: str) -> None:
    """Also removes the worker's own queue from the broker."""
    delete_queue(worker_name)
    Heartbeat.objects.filter(name=worker_name).delete()


def forget_dead_workers() -> bool:
    dead = Heartbeat.objects.filter(role=Heartbeat.Role.WORKER, seen_at__lt=clock.now() - FORGET_AFTER)
    for name in dead.values_list("name", flat=True):
        forget(name)
    return False
