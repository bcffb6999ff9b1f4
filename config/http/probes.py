"""For a load balancer or an orchestrator. They need no key, so they say nothing of apps or causes."""

import shutil

from django.conf import settings
from django.db import Error
from django.http import HttpRequest, JsonResponse

from webhooks.broker.health import broker_state
from webhooks.db.connections import borrowed_connection, release_connection
from webhooks.engine.monitoring import heartbeats, status

from ..env import environment

LEAST_FREE_BYTES = 4 * 2**20


def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@borrowed_connection()
def readyz(request: HttpRequest) -> JsonResponse:
    """Only the database decides on 503: without the other parts, events are still accepted and kept."""
    report: dict[str, object] = dict.fromkeys(("workers", "beat", "encryption", "proxy", "paused"))
    try:
        report |= {
            "workers": status.live_workers(),
            "beat": _word(status.beat_is_alive()),
            "encryption": "key missing" if status.lacks_a_key() else "ok",
            "proxy": _word(not status.proxy_is_failing()),
            "paused": status.paused(),
        }
        heartbeats.try_a_write()
        database = "full" if _disk_is_full() else "ok"
    except Error:
        database = "down" if report["beat"] is None else "full" if _disk_is_full() else "read-only"
    release_connection()
    report |= {"database": database, "broker": broker_state()}
    if database != "ok":
        return JsonResponse({"status": "down", **report}, status=503)
    works = all(report[part] == "ok" for part in ("broker", "beat", "encryption", "proxy"))
    delivers = works and report["workers"] and not report["paused"]
    return JsonResponse({"status": "ok" if delivers else "degraded", **report})


def _disk_is_full() -> bool:
    """SQLite's log has spare room, in which the probe's small write may fit where an event's doesn't."""
    return settings.EMBEDDED and shutil.disk_usage(environment.data_dir()).free < LEAST_FREE_BYTES


def _word(works: bool) -> str:
    return "ok" if works else "down"
