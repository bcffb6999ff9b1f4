"""For a load balancer or an orchestrator. They need no key, so they say nothing of apps or causes."""

from django.db import Error
from django.http import HttpRequest, JsonResponse
from redis import RedisError

from webhooks.celery import broker_url
from webhooks.db import borrowed_connection
from webhooks.engine import status, waking


def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@borrowed_connection()
def readyz(request: HttpRequest) -> JsonResponse:
    """Only the database decides: without the other parts, events are still accepted and kept."""
    broker = _word(broker_answers())
    try:
        workers, beat, paused = status.live_workers(), _word(status.beat_is_alive()), status.paused()
    except Error:
        report = {"database": "down", "broker": broker, "workers": None, "beat": None, "paused": None}
        return JsonResponse({"status": "down", **report}, status=503)
    delivers = broker == beat == "ok" and workers and not paused
    return JsonResponse(
        {
            "status": "ok" if delivers else "degraded",
            "database": "ok",
            "broker": broker,
            "workers": workers,
            "beat": beat,
            "paused": paused,
        }
    )


def broker_answers() -> bool:
    try:
        return not broker_url() or bool(waking.redis().ping())
    except RedisError:
        return False


def _word(works: bool) -> str:
    return "ok" if works else "down"
